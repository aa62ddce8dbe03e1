// Pictures at 1:1, and whether the signer has had all of each on screen.
//
// A picture may be wider than a phone, so it is watched in cells. A cell counts once the picture has loaded,
// and the whole cell has stayed in sight for a moment.

const CELL_PX = 128;
const DWELL_MS = 250;
/** Rounding keeps a cell that is wholly in sight from reaching 1. */
const WHOLE = 0.98;

/** For each signer's answers, the cells that they have seen since the page was opened. */
const seenCells = new WeakMap();

class Sight {
  #cells = new Map();
  #timers = new Map();
  #watched = new Set();
  #observer = new IntersectionObserver((changes) => changes.forEach((change) => this.#moved(change)), {
    threshold: WHOLE,
  });
  #closed = new AbortController();
  #seen;
  #onchange;

  constructor(answers, onchange) {
    if (!seenCells.has(answers)) seenCells.set(answers, new Set());
    this.#seen = seenCells.get(answers);
    this.#onchange = onchange;
    // Watching anew reports every cell again, so that what came into sight in a hidden tab counts later.
    const watchAnew = () => {
      this.#observer.disconnect();
      this.#watched.forEach((cell) => this.#observer.observe(cell));
    };
    document.addEventListener("visibilitychange", watchAnew, { signal: this.#closed.signal });
  }

  /** Returns a box of a tile's size that shows a picture, and watches it. */
  picture(src, attributes) {
    const [columns, rows] = [page.sheets.width, page.sheets.height].map((side) => Math.ceil(side / CELL_PX));
    const cells = Array.from({ length: columns * rows }, () => html("span"));
    cells.forEach((cell, place) => this.#cells.set(cell, `${src} ${place}`));
    const onload = () =>
      cells.forEach((cell) => {
        this.#watched.add(cell);
        this.#observer.observe(cell);
      });
    const image = html("img", { src, onload, onerror: () => showError(PICTURE_MISSING), ...attributes });
    const box = html("span", { class: "watched" }, image, cells);
    box.style.setProperty("--columns", columns);
    return box;
  }

  /** The first cell inside an element that has not been seen. Undefined if there is none. */
  firstUnseen(element) {
    return [...element.querySelectorAll(".watched > span")].find(
      (cell) => !this.#seen.has(this.#cells.get(cell)),
    );
  }

  close() {
    this.#closed.abort();
    this.#observer.disconnect();
    this.#timers.forEach((timer) => clearTimeout(timer));
  }

  #moved({ target, intersectionRatio }) {
    clearTimeout(this.#timers.get(target));
    if (intersectionRatio < WHOLE) return;
    const count = () => {
      if (document.hidden) return;
      this.#seen.add(this.#cells.get(target));
      this.#onchange();
    };
    this.#timers.set(target, setTimeout(count, DWELL_MS));
  }
}
