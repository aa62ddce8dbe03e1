// A key works the control that shows it, so nothing can be done by key that cannot be seen.

const KEY_ALIASES = { "=": "+", _: "-" };
/** Keys that only some images have a control for. Where there is none they do nothing, and begin no note. */
const OCCASIONAL_KEYS = "arwhmgtc";

function keyed(label, key, onclick, attributes = {}) {
  return html(
    "button",
    { type: "button", "aria-keyshortcuts": key, onclick, ...attributes },
    label,
    key && html("kbd", { "aria-hidden": "true" }, key.toUpperCase()),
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

/** Caps Lock makes none, so that it leaves the keys working. */
function isCapital(event) {
  return event.getModifierState("CapsLock")
    ? event.shiftKey && /^\p{L}$/u.test(event.key)
    : /^\p{Lu}$/u.test(event.key);
}

/** Called while a key goes down, it also makes the browser type that key there. */
function writeIn(note) {
  note.focus();
  note.setSelectionRange(note.value.length, note.value.length);
}

function controlFor(event) {
  if (isCapital(event)) return undefined;
  const key = KEY_ALIASES[event.key] ?? event.key.toLowerCase();
  return [...document.querySelectorAll("[aria-keyshortcuts]")].find(
    (it) => it.getAttribute("aria-keyshortcuts") === key && !it.closest(".question:not(.current)"),
  );
}

document.addEventListener("keydown", (event) => {
  // A key that is held down must not skip one image after another.
  if (event.repeat || event.altKey || event.target.matches("input, textarea")) return;
  if (!isTyped(event) || event.key === " ") return;
  const control = controlFor(event);
  if (!control) {
    // Someone has begun to write without a click on the note.
    const note = document.querySelector(".question.latest textarea");
    if (note && (isCapital(event) || !OCCASIONAL_KEYS.includes(event.key.toLowerCase()))) writeIn(note);
    return;
  }
  event.preventDefault();
  control.closest(".question")?.scrollIntoView({ block: "nearest" });
  if (control.matches("textarea")) writeIn(control);
  else if (control.matches(".reply button:enabled")) {
    control.focus();
    control.dataset.letter = event.key;
  } else control.click();
});
