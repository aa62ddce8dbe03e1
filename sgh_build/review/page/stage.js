// A final beside a real field, both at one zoom, with the tools for what was drawn on it.

const MARK_MARGIN_PX = 4;
/** A mask is signed with the image, and a rejected twin must be seen, whatever the question. */
const ALWAYS_IN_SIGHT = ["mask", "rejected"];

/** How the signer last had it, so that the next image opens the same way. */
const stageChoices = { isPaired: true, isMarked: false };

class Stage {
  #title = html("span");
  #drawnNote = html("span", { class: "quiet" });
  #status = html("span", { class: "quiet", role: "status" });
  #companion = 0;
  #leader;
  #wantsFit = false;
  #unvisited = [];

  constructor(final) {
    this.final = final;
    const [first] = final.companions;
    if (ALWAYS_IN_SIGHT.includes(first?.kind)) stageChoices.isPaired = true;
    this.marks = final.overlays.flatMap((overlay) => overlay.marks);
    this.main = new Pane([html("b", {}, "Synthetic"), this.#drawnNote]);
    const another =
      final.companions.length > 1 &&
      shortcutButton("Another", "t", () => this.#openCompanion(this.#companion + 1));
    this.side = final.companions.length > 0 ? new Pane([this.#title, another]) : null;
    this.panes = html("div", { class: "panes" }, this.main.element, this.side?.element);
    this.panes.classList.toggle("single", !this.side || !stageChoices.isPaired);
    this.tools = html(
      "fieldset",
      { class: "tools", disabled: true },
      this.#viewTools(),
      this.#overlayTools(),
      this.#status,
    );
    this.element = html("div", { class: "stage" }, this.panes, this.tools);
  }

  /** Resolves to whether the final is on show. */
  async start() {
    const { picture, original } = this.final;
    this.main.start("The synthetic image");
    this.side?.start("The picture to compare it with");
    this.main.focus();
    if (!(await this.main.open(...[picture, original].filter(Boolean)))) return false;
    this.#drawMarks();
    if (this.side) {
      this.#link();
      this.#openCompanion(0);
    }
    this.tools.disabled = false;
    return true;
  }

  close() {
    this.main.close();
    this.side?.close();
  }

  showBox(box) {
    this.element.scrollIntoView({ block: "nearest" });
    this.#leader = this.main;
    this.main.showBox(box);
    this.main.focus();
  }

  #viewTools() {
    const alone = this.final.is_compared
      ? "There is no real field of this category to show beside it."
      : "It is already signed, so no real field was sent with it.";
    return [
      this.main.zoomButtons(),
      shortcutButton("Next area at 1:1", "s", () => setChildren(this.#status, this.main.nextArea())),
      this.side
        ? toggle("Side by side", "c", stageChoices.isPaired, (isPaired) => this.#pair(isPaired))
        : html("span", { class: "quiet" }, alone),
    ];
  }

  #overlayTools() {
    const { original, overlays } = this.final;
    if (!original) return null;
    // An overlay that was made elsewhere has no marks, and no name that would mean anything here.
    const what = this.marks.length > 0 ? overlays.map(({ name }) => name).join(" and ") : "overlay";
    const show = (isHidden) =>
      setChildren(this.#drawnNote, isHidden ? `without the drawn ${what}` : `with drawn ${what}`);
    show(false);
    return html(
      "div",
      { class: "tools" },
      toggle(`Hide ${what}`, "h", false, (isHidden) => {
        this.main.showLayer(isHidden ? 1 : 0);
        show(isHidden);
      }),
      this.marks.length > 0 && [
        toggle(`Mark ${what}`, "m", stageChoices.isMarked, (isMarked) => this.#mark(isMarked)),
        shortcutButton("Go to the next group", "g", () => this.#nextGroup()),
      ],
    );
  }

  #pair(isPaired) {
    const { viewport } = this.main;
    this.#wantsFit = Math.abs(viewport.getZoom() / viewport.getHomeZoom() - 1) < 0.01;
    stageChoices.isPaired = isPaired;
    this.panes.classList.toggle("single", !isPaired);
  }

  #mark(isMarked) {
    stageChoices.isMarked = isMarked;
    this.panes.classList.toggle("marked", isMarked);
  }

  #drawMarks() {
    const { x: width, y: height } = this.main.size;
    const circles = () =>
      this.marks.map(([x, y, w, h]) =>
        svg("circle", { cx: x + w / 2, cy: y + h / 2, r: Math.hypot(w, h) / 2 + MARK_MARGIN_PX }),
      );
    // With the inside of every ring masked out, a group has one outline, and no line crosses what was drawn.
    const rings = [
      svg("mask", { id: "outside-marks" }, svg("rect", { width, height, fill: "white" }), circles()),
      svg("g", { mask: "url(#outside-marks)" }, circles()),
    ];
    const element = html("div", { class: "marks" }, svg("svg", { viewBox: `0 0 ${width} ${height}` }, rings));
    this.main.viewer.addOverlay(element, new OpenSeadragon.Rect(0, 0, width, height));
    this.#mark(stageChoices.isMarked);
  }

  /** Goes to a mark that no earlier press has had in view. */
  #nextGroup() {
    if (this.#unvisited.length === 0) this.#unvisited = this.marks;
    const [first, ...others] = this.#unvisited;
    this.main.showBox(first);
    const view = this.main.viewport.getBounds();
    this.#unvisited = others.filter(([x, y]) => !view.containsPoint(new OpenSeadragon.Point(x, y)));
    setChildren(this.#status, `${this.marks.length - this.#unvisited.length} of ${this.marks.length} seen`);
  }

  async #openCompanion(index) {
    this.#companion = index % this.final.companions.length;
    const { title, picture } = this.final.companions[this.#companion];
    setChildren(this.#title, html("b", { title }, title));
    this.#leader = this.main;
    if (!(await this.side.open(picture))) return;
    this.side.viewport.minZoomLevel = this.main.viewport.minZoomLevel;
    this.#follow(this.main, this.side);
  }

  /** The final follows only the signer's own gestures, never the other picture's opening or resizing. */
  #link() {
    const { main, side } = this;
    main.viewer.addHandler("viewport-change", () => this.#leader === main && this.#follow(main, side));
    side.viewer.addHandler("viewport-change", () => this.#leader === side && this.#follow(side, main));
    side.afterResize(() => this.#follow(main, side));
    main.afterResize(() => {
      if (this.#wantsFit) main.viewport.goHome(true);
      this.#wantsFit = false;
    });
    const lead = ({ target }) => (this.#leader = side.viewer.element.contains(target) ? side : main);
    for (const event of ["pointerdown", "wheel", "keydown", "click"]) {
      this.element.addEventListener(event, lead, { capture: true, passive: true });
    }
  }

  #follow(leader, follower) {
    const isAligned = this.final.companions[this.#companion].is_aligned;
    follower.zoomTo(leader.shownZoom, isAligned && leader.viewport.getCenter(true), true);
  }
}
