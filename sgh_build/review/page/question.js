// The questions about one image, or about the package. Keys go to the current one.

const DECIDED = { approve: "approved", reject: "rejected" };

function findingsOf(question) {
  const findings = Object.entries(question.asked.findings);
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

const WHAT_WAS_REJECTED = {
  same: "this earlier",
  twin: "an image that is nearly the same, and is shown beside it",
  uncompared: "an image that may be nearly the same, and is no longer at hand",
};

function nameFor(signer, answers) {
  return answers.isMine(signer) ? "You" : signer.name;
}

function rejectionNotice(rejection, question, answers) {
  const { signer, reach, note, may_lift } = rejection;
  const wayOut = answers.isMine(signer)
    ? "If you approve, you lift your rejection."
    : answers.liftable(question).includes(rejection)
      ? "They can no longer sign. If you and one other signer approve, you overrule them."
      : `Your approval does not lift that. It is for ${may_lift.join(" or ")} to do.`;
  const what = `${nameFor(signer, answers)} rejected ${WHAT_WAS_REJECTED[reach]}: ${note}`;
  return notice("bad", html("p", {}, what), html("b", {}, wayOut));
}

function historyOf(question, answers) {
  const { approvals, rejections, notes, state, why } = question.standing;
  const signed = answers.signedDecision(question);
  const others = approvals.filter(({ signer }) => !answers.isMine(signer));
  return [
    rejections.map((rejection) => rejectionNotice(rejection, question, answers)),
    answers.signed.wasOvertaken(question) &&
      notice(
        "caution",
        "You approved this before other answers came in. Please answer again, with those in view.",
      ),
    notes.map(({ signer, note }) =>
      html("p", { class: "quiet" }, `${nameFor({ name: signer }, answers)} left this open: ${note}`),
    ),
    state === "stale" && notice("caution", `Asked again, because ${why}`),
    others.map((it) =>
      html("p", { class: "quiet" }, `${it.signer.name} approved this${it.note ? `: ${it.note}` : "."}`),
    ),
    signed &&
      html(
        "p",
        { class: `signed ${signed}` },
        `You ${DECIDED[signed]} this, and signed. Answer only to change that.`,
      ),
  ];
}

function questionCard(question, answers, listeners) {
  const gate = gateOf(question);
  return html(
    "section",
    { class: "question", "aria-label": titleOf(gate.name) },
    html("p", { class: "eyebrow" }, titleOf(gate.name)),
    html("h2", {}, gate.question),
    guidanceFor(gate, answers),
    findingsOf(question),
    ownEvidenceOf(question),
    historyOf(question, answers),
    replyBox(question, answers, listeners),
  );
}

/** `rest` takes the focus after an answer, so that the page's keys work again. */
function questionList(questions, answers, { onchange, rest }) {
  let current;

  function mark(name, index) {
    cards.forEach((card, place) => card.classList.toggle(name, place === index));
  }

  /** Keys answer the current question. Text that is typed outside a note goes to the latest one touched. */
  function select(index, latest = index) {
    current = index;
    mark("current", index);
    mark("latest", latest);
  }

  function moveTo(index, latest) {
    select(index, latest);
    cards[index]?.scrollIntoView({ block: "nearest" });
    // Someone who moves by Tab keeps their place.
    if (!document.activeElement.matches(".reply > button:focus-visible")) rest();
  }

  /** With none left, none is current, so that one key too many changes no answer. */
  function firstUnfinished(from) {
    const isUnfinished = (it) => answers.isUnanswered(it) || answers.lacksReason(it);
    const index = questions.findIndex((it, place) => place >= from && isUnfinished(it));
    return index < 0 ? questions.length : index;
  }

  const cards = questions.map((question, index) => {
    const onfinished = () => moveTo(firstUnfinished(index), index);
    const card = questionCard(question, answers, { onchange, onfinished });
    card.addEventListener("focusin", () => select(index));
    return card;
  });
  select(firstUnfinished(0));
  const step = (by) => () => moveTo(Math.min(Math.max(current + by, 0), cards.length - 1));
  const moves = html(
    "div",
    { class: "tools key-only" },
    html("span", { class: "quiet" }, "Keys go to the outlined question."),
    keyed("Up", KEYS.above, step(-1)),
    keyed("Down", KEYS.below, step(1)),
  );
  return html("fieldset", { class: "questions" }, cards, moves);
}
