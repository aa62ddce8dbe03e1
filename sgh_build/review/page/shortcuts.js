// A key works the control that shows it, so nothing can be done by key that cannot be seen.

const KEY_ALIASES = { "=": "+", _: "-" };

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

document.addEventListener("keydown", (event) => {
  // A key that is held down must not answer one question after another.
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, textarea")) return;
  const key = KEY_ALIASES[event.key] ?? event.key.toLowerCase();
  const control = [...document.querySelectorAll("[aria-keyshortcuts]")].find(
    (it) => it.getAttribute("aria-keyshortcuts") === key && !it.closest(".question:not(.current)"),
  );
  if (!control) return;
  event.preventDefault();
  control.closest(".question")?.scrollIntoView({ block: "nearest" });
  if (control.matches("textarea")) control.focus();
  else control.click();
});
