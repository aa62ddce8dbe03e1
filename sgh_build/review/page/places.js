// The address says what is on show, so a reload and the browser's Back button keep to the page.

/** The address's parts, such as a step and an image's number. */
function currentPlace() {
  return location.hash.slice(1).split("/");
}

function navigate(place) {
  history.pushState(null, "", `#${place}`);
  window.dispatchEvent(new HashChangeEvent("hashchange"));
}

/** Calls `show` now, and whenever the address changes. */
function followAddress(show) {
  window.addEventListener("hashchange", show);
  show();
}

// The second half of a double click would land on whatever the first put there: the next question or image.
document.addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !event.target.closest("button, a") || event.target.closest(".stage")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);
