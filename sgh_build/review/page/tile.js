// One tile of a sheet: its picture, what its questions need beside it, and the mark that it is faulty.

/** Whether a question is answered only in the large view, since a sheet must not lift or pass a rejection. */
function needsOwnAnswer(question, answers) {
  return question.standing.rejections.length > 0 || answers.signed.wasOvertaken(question);
}

/** Whether confirming its sheet would approve a question. One with a note and no answer is left open. */
function isConfirmable(question, answers) {
  return (
    answers.isUnanswered(question) &&
    !answers.draft(question).note.trim() &&
    !needsOwnAnswer(question, answers)
  );
}

/** The findings that these questions bind, and the final's own cautions, as lines. */
function factsOf(final, questions) {
  const findings = questions.flatMap((question) => Object.entries(question.findings));
  return {
    findings: findings.map(([topic, finding]) => `${titleOf(topic)}: ${finding}`),
    cautions: ownCautions(final, questions),
  };
}

function comparisonsOf(final, questions, sight) {
  const kinds = [...ALWAYS_IN_SIGHT, ...questions.flatMap(({ gate }) => page.sheets.shows[gate])];
  const original = { kind: "original", title: "Before anything was drawn on it", picture: final.original };
  const near = final.screens
    .flatMap(({ is_near, likenesses }) => (is_near ? likenesses.slice(0, 1) : []))
    .flatMap(({ picture, real_picture, reference }) => [
      picture !== final.picture && { kind: "near", title: "Its place that is close to real tissue", picture },
      { kind: "near", title: `The close real tissue: ${reference}`, picture: real_picture },
    ]);
  return [original, ...final.companions, ...near.filter(Boolean)]
    .filter(({ kind, picture }) => picture && kinds.includes(kind))
    .map(({ title, picture }) => {
      const caption = html("figcaption", { title }, title);
      const box = sight.picture(picture, { alt: title, class: "fitted" });
      box.firstChild.addEventListener("load", ({ target }) => {
        const isShrunk = target.naturalWidth > page.sheets.width || target.naturalHeight > page.sheets.height;
        if (isShrunk) caption.prepend("Shrunk. ");
      });
      return html("figure", {}, caption, html("div", { class: "frame" }, box));
    });
}

class Tile {
  #state = html("span", { class: "tag" });
  #reason = html("input", {
    maxlength: MAX_NOTE,
    autocomplete: "off",
    placeholder: "Say what is wrong",
    oninput: () => this.#save(() => this.#giveReason()),
    onkeydown: (event) => this.#endReason(event),
  });
  #answers;
  #onchange;
  #boxes;
  #fault;

  /** `shared` holds the findings and cautions that the sheet gives once, for all its tiles. */
  constructor(final, questions, answers, { sight, shared, onchange }) {
    Object.assign(this, { final, questions });
    this.#answers = answers;
    this.#onchange = onchange;
    this.#reason.ariaLabel = `What is wrong with image ${final.slot}`;
    this.button = html(
      "button",
      {
        type: "button",
        class: "frame",
        "aria-label": `Image ${final.slot}, ${final.label}: mark as faulty`,
        onclick: () => this.#flip(),
      },
      sight.picture(final.picture, { alt: "" }),
    );
    this.#boxes = questions.map((question) =>
      html("input", {
        type: "checkbox",
        onchange: ({ target }) => this.#reject([question], target.checked),
      }),
    );
    this.#fault = html("div", { class: "fault" }, this.#reason, questions.length > 1 && this.#gateBoxes());
    const own = (lines) => lines.filter((line) => !shared.includes(line));
    const { findings, cautions } = factsOf(final, questions);
    this.element = html(
      "section",
      { class: "tile", "aria-label": `Image ${final.slot}` },
      html(
        "div",
        { class: "pictures" },
        html(
          "figure",
          {},
          html("figcaption", {}, html("b", {}, `Image ${final.slot}:`), " ", final.label),
          this.button,
        ),
        comparisonsOf(final, questions, sight),
      ),
      html(
        "div",
        { class: "under" },
        html("a", { href: `#images/${final.slot}` }, "Open large"),
        this.#state,
      ),
      this.#fault,
      this.#warnings(),
      own(findings).map((line) => html("p", { class: "quiet" }, line)),
      own(cautions).map((line) => notice("caution", line)),
    );
    this.refresh();
  }

  focus() {
    this.button.focus();
  }

  /** Puts the cursor where a reason is missing, and returns whether one is. */
  asksForReason() {
    const isMissing = this.questions.some((question) => this.#answers.needsReason(question));
    if (isMissing) this.#reason.focus();
    return isMissing;
  }

  refresh() {
    const answers = this.#answers;
    const [first] = this.#rejected;
    setPressed(this.button, !!first);
    this.#fault.hidden = !first;
    this.#boxes.forEach((box, place) => (box.checked = this.#rejected.includes(this.questions[place])));
    const note = first ? answers.draft(first).note : "";
    if (this.#reason.value !== note) this.#reason.value = note;
    this.#reason.ariaInvalid = String(!note.trim());
    const progress = first ? "reject" : progressOf(this.questions, answers);
    const isLeft =
      progress === "open" && !this.questions.some((question) => isConfirmable(question, answers));
    const words = { reject: "✕ Faulty", approve: "✓ Approved", open: isLeft && "Left open" }[progress];
    setChildren(this.#state, words).hidden = !words;
    this.element.className = `tile ${progress}`;
  }

  get #rejected() {
    return this.questions.filter((question) => this.#answers.draft(question).decision === "reject");
  }

  #gateBoxes() {
    const box = (question, place) => html("label", {}, this.#boxes[place], titleOf(question.gate));
    return [
      html("p", { class: "quiet" }, "It fails these. Untick any that it passes."),
      this.questions.map(box),
    ];
  }

  #warnings() {
    const fails = this.final.checks.some(({ outcome }) => outcome === "failed");
    const isApart = this.questions.some((question) => needsOwnAnswer(question, this.#answers));
    return [
      fails && notice("bad", FAILS_A_CHECK),
      isApart &&
        notice("bad", "This image, or its twin, was rejected before. Open it large to answer for it."),
    ];
  }

  /** A mark starts as a rejection at every question, so that nothing of a faulty tile is approved unasked. */
  #flip() {
    const isFaulty = this.#rejected.length === 0;
    this.#reject(isFaulty ? this.questions : this.#rejected, isFaulty);
    if (isFaulty) this.#reason.focus();
  }

  #reject(questions, isRejected) {
    this.#save(() => {
      this.#answers.decide(questions, isRejected ? "reject" : null);
      if (this.#reason.value) this.#giveReason();
    });
  }

  #endReason(event) {
    if (!["Escape", "Enter"].includes(event.key) || event.isComposing) return;
    // Otherwise Enter would go on to press the picture, and take the mark off.
    event.preventDefault();
    this.focus();
  }

  #giveReason() {
    this.#answers.setNote(this.#rejected, this.#reason.value);
  }

  #save(change) {
    change();
    this.refresh();
    this.#onchange();
  }
}
