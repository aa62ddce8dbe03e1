// One picture that pans and zooms, with a scale bar. Viewport coordinates are the picture's pixels.

const ZOOM_STEP = 1.5;
const MAX_ZOOM = 6;
const SCALE_BAR_PX = 120;
const AREA_OVERLAP = 0.1;
const PAN_KEYS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const PAN_SHARE = 0.25;
const PICTURE_MISSING =
  "A picture is missing. Unzip the whole folder first, and then open index.html from inside it.";

const VIEWER_OPTIONS = {
  // WebGL may not read pictures from disk.
  drawer: "canvas",
  showNavigationControl: false,
  keyboardNavEnabled: false,
  preserveImageSizeOnResize: true,
  maxZoomPixelRatio: MAX_ZOOM,
  visibilityRatio: 1,
  constrainDuringPan: true,
  animationTime: matchMedia("(prefers-reduced-motion)").matches ? 0 : 0.3,
  gestureSettingsMouse: { clickToZoom: false, dblClickToZoom: true },
  // At 1:1, a picture that lay between the screen's pixels would look softer than it is.
  subPixelRoundingForTransparency: OpenSeadragon.SUBPIXEL_ROUNDING_OCCURRENCES.ALWAYS,
  smoothTileEdgesMinZoom: Infinity,
};

class Pane {
  #glass = html("div", { class: "glass" });
  #bar = html("div", { class: "scale-bar" });
  #zoomLabel = html("div", { class: "zoom-label" });
  #area = -1;
  #opening = 0;

  constructor(caption) {
    this.element = html("figure", { class: "pane" }, html("figcaption", {}, caption), this.#glass);
  }

  /** Call it once the pane is on the page, and so has a size. */
  start(name) {
    this.viewer = OpenSeadragon({ element: this.#glass, ...VIEWER_OPTIONS });
    this.viewport = this.viewer.viewport;
    // Tiles are stretched by a pixel to hide their joins. That blurs 1:1, and each picture is one tile.
    this.viewer.drawer.minimumOverlapRequired = () => false;
    this.viewer.canvas.role = "img";
    this.viewer.canvas.ariaLabel = `${name}. The arrow keys move it.`;
    this.#glass.append(this.#bar, this.#zoomLabel);
    this.viewer.addHandler("tile-drawing", ({ context }) => (context.imageSmoothingQuality = "high"));
    this.viewer.addHandler("update-viewport", () => this.#drawScale());

    this.viewer.addHandler("canvas-key", (event) => this.#panByKey(event.originalEvent));
  }

  /** Shows the first picture, with any others hidden behind it. Resolves to whether they are all on show. */
  async open(...pictures) {
    const opening = ++this.#opening;
    const add = (url, index) =>
      new Promise((success, error) =>
        this.viewer.addTiledImage({
          tileSource: { type: "image", url },
          opacity: index ? 0 : 1,
          preload: true,
          success,
          error,
        }),
      );
    this.viewer.close();
    try {
      this.layers = (await Promise.all(pictures.map(add))).map(({ item }) => item);
    } catch {
      showError(PICTURE_MISSING);
      return false;
    }
    if (opening !== this.#opening) return false;
    this.size = this.layers[0].getContentSize();
    for (const layer of this.layers) layer.setWidth(this.size.x, true);
    this.viewport.minZoomLevel = Math.min(this.viewport.getHomeZoom(), 1 / this.#width) / ZOOM_STEP;
    this.viewport.goHome(true);
    return true;
  }

  close() {
    this.#opening++;
    this.viewer.destroy();
  }

  focus() {
    this.viewer.canvas.focus({ preventScroll: true });
  }

  /** Calls `act` after each resize, once OpenSeadragon has corrected the zoom, which follows its event. */
  afterResize(act) {
    this.viewer.addHandler("after-resize", () => queueMicrotask(act));
  }

  showLayer(shown) {
    this.layers.forEach((layer, index) => layer.setOpacity(index === shown ? 1 : 0));
  }

  get #width() {
    return this.viewport.getContainerSize().x;
  }

  /** Screen pixels for each of the picture's, once any movement has ended. */
  get zoom() {
    return this.viewport.getZoom() * this.#width;
  }

  /** The same, at this moment. */
  get shownZoom() {
    return this.viewport.getZoom(true) * this.#width;
  }

  zoomTo(zoom, centre, atOnce = false) {
    this.viewport.zoomTo(zoom / this.#width, null, atOnce);
    if (centre) this.viewport.panTo(centre, atOnce);
    this.viewport.applyConstraints(atOnce);
  }

  showBox([x, y, width, height]) {
    const view = this.viewport.getContainerSize();
    const zoom = Math.min(2, view.x / width, view.y / height);
    this.zoomTo(zoom, new OpenSeadragon.Point(x + width / 2, y + height / 2));
  }

  /** Steps through the whole picture at 1:1, row by row and to and fro, as one screens a slide. */
  nextArea() {
    const view = this.viewport.getContainerSize();
    const [xs, ys] = ["x", "y"].map((axis) => areaCentres(this.size[axis], view[axis]));
    const centres = ys.flatMap((y, row) =>
      (row % 2 ? xs.toReversed() : xs).map((x) => new OpenSeadragon.Point(x, y)),
    );
    this.#area = (this.#area + 1) % centres.length;
    this.zoomTo(1, centres[this.#area]);
    return `Area ${this.#area + 1} of ${centres.length}`;
  }

  zoomButtons() {
    return [
      shortcutButton("Fit", "f", () => this.viewport.goHome()),
      shortcutButton("1:1", "z", () => this.zoomTo(1)),
      shortcutButton("In", "+", () => this.zoomTo(this.zoom * ZOOM_STEP), { "aria-label": "Zoom in" }),
      shortcutButton("Out", "-", () => this.zoomTo(this.zoom / ZOOM_STEP), { "aria-label": "Zoom out" }),
    ];
  }

  #panByKey(event) {
    if (event.shiftKey || !(event.key in PAN_KEYS)) return;
    event.preventDefault();
    const step = new OpenSeadragon.Point(...PAN_KEYS[event.key]);
    this.viewport.panBy(step.times(this.viewport.getBounds().width * PAN_SHARE));
    this.viewport.applyConstraints();
  }

  #drawScale() {
    if (!this.size) return;
    const zoom = this.shownZoom;
    const micrometres = roundLength((SCALE_BAR_PX / zoom) * page.um_per_px);
    setChildren(this.#bar, `${micrometres} µm`).style.width = `${(micrometres / page.um_per_px) * zoom}px`;
    setChildren(this.#zoomLabel, Math.abs(zoom - 1) < 0.002 ? "1:1" : `${Math.round(zoom * 100)}%`);
  }
}

/** The largest of 1, 2, 5, 10, 20 and so on that is no longer than `most`. */
function roundLength(most) {
  const power = 10 ** Math.floor(Math.log10(most));
  const step = [5, 2].find((factor) => factor * power <= most) ?? 1;
  return Number((step * power).toPrecision(1));
}

function areaCentres(length, view) {
  if (length <= view) return [length / 2];
  const steps = Math.ceil((length - view) / (view * (1 - AREA_OVERLAP)));
  return Array.from({ length: steps + 1 }, (_, step) => view / 2 + ((length - view) * step) / steps);
}
