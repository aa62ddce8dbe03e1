// The questions about one image, or about the package. Keys go to the current one.

const DECIDED = { approve: "approved", reject: "rejected" };

function findingsOf(question) {
  const findings = Object.entries(question.findings);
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

/** What to look at. It is folded once they have answered this gate, to leave room for the other questions. */
function guidanceFor(gate, answers) {
  const guidance = collapsible("What to look at", html("p", { class: "quiet" }, gate.look_at));
  guidance.open = !answers.unsigned.some((question) => question.gate === gate.name);
  return guidance;
}

/** A question's own evidence. Beside an image, all but the first line is folded. */
function ownEvidenceOf({ evidence, standing }) {
  const lines = standing.slot ? 1 : evidence.length;
  const rest = evidence.length > lines && collapsible("More evidence", bullets(evidence.slice(lines)));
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
    others.map((approval) =>
      html(
        "p",
        { class: "quiet" },
        `${approval.signer.name} approved this${approval.note ? `: ${approval.note}` : "."}`,
        approval.reservation && ` Their reservation for the recipient: ${approval.reservation}`,
      ),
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

/** `restoreFocus` is called after an answer, so that the page's shortcuts work again. */
function questionList(questions, answers, { onchange, restoreFocus }) {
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
    if (!document.activeElement.matches(".reply > button:focus-visible")) restoreFocus();
  }

  /** The index of the next unfinished question, or one past the last, where a stray key changes nothing. */
  function firstUnfinished(from) {
    const isUnfinished = (question) => answers.isUnanswered(question) || answers.needsReason(question);
    const index = questions.findIndex((question, place) => place >= from && isUnfinished(question));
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
    shortcutButton("Up", KEYS.above, step(-1)),
    shortcutButton("Down", KEYS.below, step(1)),
  );
  return html("fieldset", { class: "questions" }, cards, moves);
}
