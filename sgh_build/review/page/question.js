// The questions about one image, or about the package. Keys go to the current one.

const MAX_NOTE = 2000;
const DECIDED = { approve: "approved", reject: "rejected" };

function titleOf(gateName) {
  return gateName[0].toUpperCase() + gateName.slice(1).replace(/[-_]/g, " ");
}

function findingsOf(question) {
  const findings = Object.entries(question.statement.predicate.asked.findings);
  const rows = findings.map(([topic, finding]) =>
    html(
      "div",
      { class: (topic === "warning" || finding.startsWith("CHECK")) && "flagged" },
      html("dt", {}, topic),
      html("dd", {}, finding),
    ),
  );
  return (
    rows.length > 0 && html("dl", { class: "findings", "aria-label": "Findings that you sign for" }, rows)
  );
}

/** Open until they have answered this gate once. After that, the room is better given to the other questions. */
function guidanceFor(gate, answers) {
  const guidance = folded("What to look at", html("p", { class: "quiet" }, gate.look_at));
  guidance.open = !answers.unsigned.some((question) => question.gate === gate.name);
  return guidance;
}

/** Beside an image there is room for its first line only. */
function ownEvidenceOf({ evidence, standing }) {
  const lines = standing.slot ? 1 : evidence.length;
  const rest = evidence.length > lines && folded("More evidence", bullets(evidence.slice(lines)));
  return evidence.length > 0 && html("div", { class: "more" }, bullets(evidence.slice(0, lines)), rest);
}

function historyOf(question, answers) {
  const { approvals, rejections, state, why } = question.standing;
  const who = ({ signer }) => (answers.isMine(signer) ? "You" : signer.name);
  const signed = answers.signedDecision(question);
  const others = approvals.filter(({ signer }) => !answers.isMine(signer));
  return [
    rejections.map((it) => notice("bad", `${who(it)} rejected this earlier: ${it.note}`)),
    state === "stale" && notice("caution", `Asked again, because ${why}`),
    others.map((it) =>
      html("p", { class: "quiet" }, `${who(it)} approved this${it.note ? `: ${it.note}` : "."}`),
    ),
    signed &&
      html(
        "p",
        { class: `signed ${signed}` },
        `You ${DECIDED[signed]} this, and signed. Answer only to change that.`,
      ),
  ];
}

function questionCard(question, answers, { onchange, onfinished }) {
  const gate = gateOf(question);
  const note = html("textarea", {
    rows: 1,
    maxlength: MAX_NOTE,
    "aria-keyshortcuts": "w",
    "aria-label": `Note on ${titleOf(gate.name)}`,
  });
  const buttons = {
    approve: keyed("Approve", "a", (event) => decide("approve", event), { class: "approve" }),
    reject: keyed("Reject", "r", (event) => decide("reject", event), { class: "reject" }),
  };

  function refresh() {
    const { decision } = answers.draft(question);
    for (const [name, button] of Object.entries(buttons)) setPressed(button, name === decision);
    note.placeholder = decision === "reject" ? "Say why. A rejection needs a reason." : "Note, if any (W)";
    note.ariaInvalid = String(answers.lacksReason(question));
  }

  function change(draft) {
    answers.setDraft(question, draft);
    refresh();
    onchange();
  }

  /** Pressing a button again takes the answer back. */
  function decide(pressed, { detail: clicks }) {
    // The second half of a double click would undo the first, or land on the next question.
    if (clicks > 1) return;
    const decision = pressed === answers.draft(question).decision ? null : pressed;
    change({ decision });
    if (decision === "reject") note.focus();
    if (decision === "approve") onfinished();
  }

  note.value = answers.draft(question).note;
  note.addEventListener("input", () => change({ note: note.value }));
  note.addEventListener("keydown", (event) => {
    if (event.isComposing || event.shiftKey || !["Enter", "Escape"].includes(event.key)) return;
    event.preventDefault();
    onfinished();
  });
  refresh();
  return html(
    "section",
    { class: "question", "aria-label": titleOf(gate.name) },
    html("p", { class: "eyebrow" }, titleOf(gate.name)),
    html("h2", {}, gate.question),
    guidanceFor(gate, answers),
    findingsOf(question),
    ownEvidenceOf(question),
    historyOf(question, answers),
    html("div", { class: "reply" }, buttons.approve, buttons.reject, note),
  );
}

/** `rest` takes the focus after an answer, so that keys are not typed into a note. */
function questionList(questions, answers, { onchange, rest }) {
  let current;

  function select(index) {
    current = index;
    cards.forEach((card, place) => card.classList.toggle("current", place === index));
  }

  function moveTo(index) {
    select(index);
    cards[index]?.scrollIntoView({ block: "nearest" });
    // Someone who moves by Tab keeps their place.
    if (!document.activeElement.matches("button")) rest();
  }

  // After the last one none is current, so that one key too many takes no answer back.
  const cards = questions.map((question, index) => {
    const card = questionCard(question, answers, {
      onchange,
      onfinished: () => moveTo(answers.draft(question).decision ? index + 1 : index),
    });
    card.addEventListener("focusin", () => select(index));
    return card;
  });
  select(
    Math.max(
      questions.findIndex((question) => answers.isUnanswered(question)),
      0,
    ),
  );
  const step = (by) => () => moveTo(Math.min(Math.max(current + by, 0), cards.length - 1));
  const moves = html(
    "div",
    { class: "tools key-only" },
    html("span", { class: "quiet" }, "Choose the question that keys answer:"),
    keyed("Up", "k", step(-1)),
    keyed("Down", "j", step(1)),
  );
  return html("fieldset", { class: "questions" }, cards, moves);
}
