// Tiles in a grid at 1:1, one sheet at a time. The signer marks the faulty ones, and confirms the others.

/** The slot that was last open in the large view, which its sheet returns to. */
let openedLarge = null;

/** The finals of each sheet. A sheet has one category, so that one real field serves all of it. */
function sheetsOf(bySlot) {
  const { size } = page.sheets;
  const asked = page.finals.filter(({ slot }) => bySlot.has(slot));
  return [...Map.groupBy(asked, ({ category }) => category).values()].flatMap((finals) =>
    Array.from({ length: Math.ceil(finals.length / size) }, (_, n) => finals.slice(n * size, (n + 1) * size)),
  );
}

function sheetPlace(index) {
  return `images/sheet-${index + 1}`;
}

function sheetQuestions(answers, shared) {
  const asked = (gate) =>
    html(
      "div",
      {},
      html("p", {}, html("b", {}, `${titleOf(gate.name)}: `), gate.question),
      guidanceFor(gate, answers),
    );
  const cautions = [...page.cautions, ...shared.cautions];
  const fold = collapsible(`${counted(cautions.length, "caution")} for every image here`, bullets(cautions));
  fold.open = answers.unsigned.length === 0;
  return html(
    "section",
    { class: "card asked" },
    html("h2", {}, "Click or tap each image for which an answer is no. Then confirm the sheet"),
    answers.gates.filter((gate) => gate.signed_for === "image").map(asked),
    shared.findings.length > 0 &&
      html(
        "p",
        { class: "quiet" },
        `You sign these findings for every image here. ${shared.findings.join(". ")}.`,
      ),
    cautions.length > 0 && notice("caution", fold),
  );
}

/** The findings and cautions that all tiles of a sheet have. */
function sharedFacts(finals, bySlot) {
  const facts = finals.map((final) => factsOf(final, bySlot.get(final.slot)));
  const common = (kind) => facts[0][kind].filter((line) => facts.every((own) => own[kind].includes(line)));
  return { findings: common("findings"), cautions: finals.length > 1 ? common("cautions") : [] };
}

/** A real field of the sheet's category at 1:1, cut to a tile's size. */
function realFieldOf(finals, sight) {
  const fields = finals
    .map(({ companions }) => companions.filter(({ kind }) => kind === "heldout"))
    .reduce((most, own) => (own.length > most.length ? own : most));
  if (fields.length === 0) return html("p", { class: "quiet" }, "No real field of this kind was sent.");
  const box = sight.picture(fields[0].picture, { alt: "A real field of the same category" });
  let shown = 0;
  const another = () => (box.firstChild.src = fields[++shown % fields.length].picture);
  const micrometres = roundLength(SCALE_BAR_PX * page.um_per_px);
  const bar = html("div", { class: "scale-bar" }, `${micrometres} µm`);
  bar.style.width = `${micrometres / page.um_per_px}px`;
  return html(
    "figure",
    { class: "real-field" },
    html(
      "figcaption",
      {},
      html("b", {}, "Real, same scale"),
      fields.length > 1 && shortcutButton("Another", "t", another),
    ),
    html("div", { class: "frame" }, box),
    bar,
  );
}

/** The arrow keys move among the tiles, and O opens one large. */
function moveAmongTiles(event, tiles) {
  const place = tiles.findIndex(({ button }) => button === event.target);
  if (place < 0) return;
  const boxOf = (tile) => tile.button.getBoundingClientRect();
  const own = boxOf(tiles[place]);
  const distance = (tile) => Math.hypot(boxOf(tile).x - own.x, boxOf(tile).y - own.y);
  const nearest = (side) =>
    tiles.filter((tile) => side * (boxOf(tile).y - own.y) > 0).sort((a, b) => distance(a) - distance(b))[0];
  const act = {
    ArrowLeft: () => tiles[place - 1]?.focus(),
    ArrowRight: () => tiles[place + 1]?.focus(),
    ArrowUp: () => nearest(-1)?.focus(),
    ArrowDown: () => nearest(1)?.focus(),
    o: () => navigate(`images/${tiles[place].final.slot}`),
  }[nameOfKey(event)];
  if (!act || event.altKey) return;
  event.preventDefault();
  act();
}

function sheetView(answers, bySlot, { sheets, index, isDone }, nextStep) {
  const finals = sheets[index];
  const [status, problem] = [html("p", { role: "status" }), html("p", { class: "problem", role: "alert" })];
  const sight = new Sight(answers, () => drawProgress());
  const shared = sharedFacts(finals, bySlot);
  const options = { sight, shared: [...shared.findings, ...shared.cautions], onchange: () => drawProgress() };
  const tiles = finals.map((final) => new Tile(final, bySlot.get(final.slot), answers, options));
  const questions = tiles.flatMap((tile) => tile.questions);
  const confirmable = () => questions.filter((question) => isConfirmable(question, answers));
  const approved = () => questions.filter((question) => answers.draft(question).decision === "approve");
  const confirmation = shortcutButton(html("span"), KEYS.approve, confirm, { class: "primary" });
  const takeBack = linkButton("Take this sheet's approvals back", () => {
    answers.decide(approved(), null);
    tiles.forEach((tile) => tile.refresh());
    drawProgress();
  });

  function drawProgress() {
    const unseen = tiles.filter((tile) => sight.firstUnseen(tile.element)).length;
    const faulty = tiles.filter(({ element }) => element.matches(".reject")).length;
    const toApprove = new Set(confirmable().map(({ standing }) => standing.slot)).size;
    const seen = toApprove > 0 ? `${tiles.length - unseen} of ${tiles.length} seen` : "This sheet is done";
    setChildren(status, `${seen}, ${faulty} marked faulty.`);
    const words = faulty > 0 ? "Approve all the rest" : `Approve ${counted(toApprove, "image")}`;
    setChildren(confirmation.firstChild, toApprove > 0 ? words : "Continue");
    const isUnseen = toApprove > 0 && !!sight.firstUnseen(element);
    confirmation.classList.toggle("waiting", isUnseen);
    takeBack.hidden = approved().length === 0;
    // What kept them from confirming stays on show until it is mended.
    if (!isUnseen && !questions.some((question) => answers.needsReason(question))) setChildren(problem);
  }

  function confirm() {
    if (tiles.some((tile) => tile.asksForReason())) return setChildren(problem, "Say what is wrong with it.");
    const unseen = confirmable().length > 0 && sight.firstUnseen(element);
    if (unseen) {
      unseen.closest("figure").scrollIntoView({ block: "start" });
      unseen.scrollIntoView({ block: "nearest", inline: "nearest" });
      return setChildren(problem, "Not yet: some of this sheet has not been on your screen.");
    }
    answers.decide(confirmable(), "approve");
    const next = sheets.findIndex((sheet, place) => place > index && !isDone(sheet));
    navigate(next < 0 ? nextStep : sheetPlace(next));
  }

  const done = sheets.map(isDone);
  const chooser = html(
    "select",
    { "aria-label": "Go to a sheet", onchange: ({ target }) => navigate(sheetPlace(target.selectedIndex)) },
    done.map((isOver, n) => html("option", { selected: n === index }, `Sheet ${n + 1}${isOver ? " ✓" : ""}`)),
  );
  const turn = (label, key, by) =>
    shortcutButton(label, key, () => navigate(sheetPlace(index + by)), { disabled: !sheets[index + by] });
  const element = html(
    "div",
    { class: "grid-desk" },
    deskHead(
      `Sheet ${index + 1} of ${sheets.length} (${done.filter(Boolean).length} done). ` +
        "Synthetic images at 1:1 and",
      finals[0].label,
      html("div", { class: "tools" }, turn("Back", KEYS.back, -1), chooser, turn("Next", KEYS.next, 1)),
    ),
    sheetQuestions(answers, shared),
    html(
      "div",
      { class: "tiles", onkeydown: (event) => moveAmongTiles(event, tiles) },
      tiles.map((tile) => tile.element),
    ),
    html(
      "aside",
      { "aria-label": "Confirm the sheet" },
      realFieldOf(finals, sight),
      html(
        "div",
        { class: "confirm" },
        status,
        confirmation,
        problem,
        takeBack,
        html(
          "p",
          { class: "quiet key-only" },
          "On an image, the arrow keys move, Space marks, and O opens it large.",
        ),
      ),
    ),
  );
  element.style.setProperty("--tile-width", `${page.sheets.width}px`);
  element.style.setProperty("--tile-height", `${page.sheets.height}px`);
  drawProgress();
  return {
    element,
    start() {
      history.replaceState(null, "", `#${sheetPlace(index)}`);
      tiles.find(({ final }) => final.slot === openedLarge)?.focus();
      openedLarge = null;
    },
    close: () => sight.close(),
  };
}

/** `place` names a sheet, or a slot to open large. Without either, the first sheet that is not done opens. */
function sheetStep(answers, place, nextStep) {
  const bySlot = answers.imageQuestions;
  const sheets = sheetsOf(bySlot);
  if (sheets.length === 0) return imagesStep(answers, null, nextStep);
  const own = sheets.findIndex((sheet) => sheet.some(({ slot }) => slot === Number(place)));
  if (own >= 0) {
    openedLarge = Number(place);
    const final = finalsBySlot.get(openedLarge);
    const back = shortcutButton("Back to the sheet", "Escape", () => navigate(sheetPlace(own)));
    return { slots: [final.slot], view: () => imageView(answers, final, sheets[own], sheetPlace(own), back) };
  }
  const isOpen = (question) => isConfirmable(question, answers) || answers.needsReason(question);
  const isDone = (sheet) => !sheet.some(({ slot }) => bySlot.get(slot).some(isOpen));
  const named = Number(place?.replace("sheet-", "")) - 1;
  const index = sheets[named]
    ? named
    : Math.max(
        0,
        sheets.findIndex((sheet) => !isDone(sheet)),
      );
  return {
    slots: sheets[index].map(({ slot }) => slot),
    view: () => sheetView(answers, bySlot, { sheets, index, isDone }, nextStep),
  };
}
