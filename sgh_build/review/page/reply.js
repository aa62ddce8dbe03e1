// The two buttons, the note and the reservation with which one question is answered.

const MAX_NOTE = 2000;
const MAX_RESERVATION = 500;

/** `onfinished` is called when the signer is ready for the next question. */
function replyBox(question, answers, { onchange, onfinished }) {
  const note = html("textarea", {
    rows: 1,
    maxlength: MAX_NOTE,
    "aria-keyshortcuts": KEYS.note,
    "aria-label": `Note on ${titleOf(question.gate)}`,
    oninput: () => save(() => answers.setNote([question], note.value)),
    onkeydown: (event) => event.key === "Escape" && !event.isComposing && onfinished(),
  });
  const reservation = html("input", {
    maxlength: MAX_RESERVATION,
    autocomplete: "off",
    "aria-label": `Reservation on ${titleOf(question.gate)}`,
    oninput: () => save(() => answers.setReservation([question], reservation.value)),
    onkeydown: (event) => ["Escape", "Enter"].includes(event.key) && !event.isComposing && onfinished(),
  });
  const published = collapsible(
    "Reservation for the recipient",
    html(
      "p",
      {},
      "Unlike your note, this is published with your approval. Name no patient, slide or real field.",
    ),
    reservation,
  );
  published.className = "reservation";
  const buttons = { approve: answerButton("Approve", "approve"), reject: answerButton("Reject", "reject") };
  const takeBack = linkButton("Take my answer back", () => decide(null));
  const hint = html("p", { class: "quiet hint key-only" }, "Esc ends the note.");

  function answerButton(label, decision) {
    return shortcutButton(label, KEYS[decision], () => decide(decision), { class: decision });
  }

  function decide(decision) {
    save(() => answers.decide([question], decision));
    if (decision === "reject") focusNote(note);
    else onfinished();
  }

  function save(change) {
    change();
    refresh();
    onchange();
  }

  function refresh() {
    const { decision, note: text, reservation: words = "" } = answers.draft(question);
    for (const [name, button] of Object.entries(buttons)) setPressed(button, name === decision);
    if (note.value !== text) note.value = text;
    note.placeholder =
      decision === "reject" ? "Say why. A rejection needs a reason." : "Private note, if any";
    note.ariaInvalid = String(answers.needsReason(question));
    takeBack.hidden = !decision;
    if (reservation.value !== words) reservation.value = words;
    published.open ||= !!words;
    published.hidden = decision === "reject";
  }

  refresh();
  return html(
    "div",
    { class: "reply" },
    buttons.approve,
    buttons.reject,
    note,
    html("div", { class: "under" }, takeBack, hint),
    published,
  );
}
