// Keyboard shortcuts. Each one activates the button that shows it, so none is hidden.
//
// Answering and leaving an image need Control or Shift, so ordinary typing cannot do either by accident.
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
  Escape: "Esc",
  ArrowUp: "↑",
  ArrowDown: "↓",
  ArrowLeft: "←",
  ArrowRight: "→",
};
/** The keys that change only the view. One that has no button on this image does nothing. */
const VIEW_KEYS = [..."fzsctmhg+-"];
/** A key that comes sooner than this after another goes on with the same word. */
const WORD_PAUSE_MS = 1000;

/** The view's keys that were pressed last, in case they turn out to have begun a word. */
let recentKeys = { text: "", at: 0 };

function shortcutButton(label, key, onclick, attributes = {}) {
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
  const button = shortcutButton(label, key, () => {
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

/** A key's name, as `aria-keyshortcuts` writes it. ⌘ counts as Control, and Caps Lock is ignored. */
function nameOfKey(event) {
  const { key, shiftKey, ctrlKey, metaKey } = event;
  if (isTyped(event)) return KEY_ALIASES[key] ?? (shiftKey ? key.toUpperCase() : key.toLowerCase());
  return [(ctrlKey || metaKey) && "Control", shiftKey && "Shift", key].filter(Boolean).join("+");
}

/** Puts the cursor at the end of a note. During a keydown event, the browser then types that key there. */
function focusNote(note) {
  note.focus();
  note.setSelectionRange(note.value.length, note.value.length);
}

function controlFor(key) {
  return [...document.querySelectorAll("[aria-keyshortcuts]")].find(
    (control) =>
      control.getAttribute("aria-keyshortcuts") === key && !control.closest(".question:not(.current)"),
  );
}

function activate(control) {
  control.closest(".question")?.scrollIntoView({ block: "nearest" });
  if (control.matches("textarea")) focusNote(control);
  else control.click();
}

/** Whether a key is text, from someone who began to write without a click on the note. */
function isWriting(event, key, word) {
  // Alone, these two activate the button or link that has the focus. But a space must not answer.
  if (key === " " || key === "Enter") return !!word || (key === " " && !!event.target.closest(".reply"));
  return isTyped(event) && !VIEW_KEYS.includes(key);
}

document.addEventListener("keydown", (event) => {
  if (event.altKey || event.key === "Shift" || event.target.matches("input, textarea")) return;
  const key = nameOfKey(event);
  const word = event.timeStamp - recentKeys.at < WORD_PAUSE_MS ? recentKeys.text : "";
  const note = document.querySelector(".question.latest textarea:enabled");
  recentKeys = { text: "", at: event.timeStamp };
  if (note && isWriting(event, key, word)) {
    note.value += word;
    return focusNote(note);
  }
  if (VIEW_KEYS.includes(key)) recentKeys.text = word + event.key;
  const control = controlFor(key);
  if (!control || (key === "Enter" && event.target.matches("a, button, summary"))) return;
  event.preventDefault();
  // A key that is held down must not answer one question after another.
  if (!event.repeat) activate(control);
});

document.addEventListener("pointerdown", () => (recentKeys.text = ""), { capture: true });
