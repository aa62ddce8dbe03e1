// A key works the control that shows it, so nothing can be done by key that cannot be seen.
//
// No key that writes text answers a question or leaves an image: those take keys that typing never makes.
// Text that is typed outside a note goes into one.

const KEYS = {
  approve: "Control+Enter",
  reject: "Control+Shift+Enter",
  note: "Enter",
  above: "Shift+ArrowUp",
  below: "Shift+ArrowDown",
  back: "Shift+ArrowLeft",
  next: "Shift+ArrowRight",
};
const KEY_ALIASES = { "=": "+", _: "-" };
const KEY_SIGNS = {
  "Control+": "Ctrl ",
  "Shift+": "⇧",
  Enter: "↵",
  ArrowUp: "↑",
  ArrowDown: "↓",
  ArrowLeft: "←",
  ArrowRight: "→",
};
/** They change only the view. Where an image has no control for one, it does nothing. */
const VIEW_KEYS = [..."fzsctmhg+-"];
/** A key that comes sooner than this after another goes on with the same word. */
const WORD_PAUSE_MS = 1000;

/** The view's keys that were pressed last, in case they turn out to have begun a word. */
let begun = { text: "", at: 0 };

function keyed(label, key, onclick, attributes = {}) {
  const signs = key?.replace(/\w+\+?/g, (name) => KEY_SIGNS[name] ?? name.toUpperCase());
  return html(
    "button",
    { type: "button", "aria-keyshortcuts": key, onclick, ...attributes },
    label,
    key && html("kbd", { "aria-hidden": "true" }, signs),
  );
}

function setPressed(button, isPressed) {
  button.setAttribute("aria-pressed", String(isPressed));
}

/** A button that stays down. `onchange` is told whether it now is. */
function toggle(label, key, isPressed, onchange) {
  const button = keyed(label, key, () => {
    isPressed = !isPressed;
    setPressed(button, isPressed);
    onchange(isPressed);
  });
  setPressed(button, isPressed);
  return button;
}

/** Whether the key puts a character into a text. "Dead" begins an accented letter. */
function isTyped({ key, ctrlKey, metaKey }) {
  return ([...key].length === 1 || key === "Dead") && !ctrlKey && !metaKey;
}

/** As `aria-keyshortcuts` writes it. ⌘ stands for Control, and Caps Lock makes no capital. */
function nameOfKey(event) {
  const { key, shiftKey, ctrlKey, metaKey } = event;
  if (isTyped(event)) return KEY_ALIASES[key] ?? (shiftKey ? key.toUpperCase() : key.toLowerCase());
  return [(ctrlKey || metaKey) && "Control", shiftKey && "Shift", key].filter(Boolean).join("+");
}

/** Called while a key goes down, it also makes the browser type that key there. */
function writeIn(note) {
  note.focus();
  note.setSelectionRange(note.value.length, note.value.length);
}

function controlFor(key) {
  return [...document.querySelectorAll("[aria-keyshortcuts]")].find(
    (control) =>
      control.getAttribute("aria-keyshortcuts") === key && !control.closest(".question:not(.current)"),
  );
}

function work(control) {
  control.closest(".question")?.scrollIntoView({ block: "nearest" });
  if (control.matches("textarea")) writeIn(control);
  else control.click();
}

/** Whether a key is text, from someone who began to write without a click on the note. */
function isWriting(event, key, word) {
  // Alone, these two work the button or link that has the focus. But a space must not answer.
  if (key === " " || key === "Enter") return !!word || (key === " " && !!event.target.closest(".reply"));
  return isTyped(event) && !VIEW_KEYS.includes(key);
}

document.addEventListener("keydown", (event) => {
  if (event.altKey || event.key === "Shift" || event.target.matches("input, textarea")) return;
  const key = nameOfKey(event);
  const word = event.timeStamp - begun.at < WORD_PAUSE_MS ? begun.text : "";
  const note = document.querySelector(".question.latest textarea:enabled");
  begun = { text: "", at: event.timeStamp };
  if (note && isWriting(event, key, word)) {
    note.value += word;
    return writeIn(note);
  }
  if (VIEW_KEYS.includes(key)) begun.text = word + event.key;
  const control = controlFor(key);
  if (!control || (key === "Enter" && event.target.matches("a, button, summary"))) return;
  event.preventDefault();
  // A key that is held down must not answer one question after another.
  if (!event.repeat) work(control);
});

document.addEventListener("pointerdown", () => (begun.text = ""), { capture: true });
