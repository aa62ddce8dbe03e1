// The two buttons and the note with which one question is answered.
//
// No letter answers by itself, so that nothing typed can. A or R only goes to its button, and Enter
// presses it. If more text follows instead, the letter began a word, and goes into the note with it.

const MAX_NOTE = 2000;

/** `onfinished` is called when the signer is ready for the next question. */
function replyBox(question, answers, { onchange, onfinished }) {
  const note = html("textarea", {
    rows: 1,
    maxlength: MAX_NOTE,
    "aria-keyshortcuts": "w",
    "aria-label": `Note on ${titleOf(question.gate)}`,
    oninput: () => save(() => answers.setNote(question, note.value)),
    onkeydown: (event) => event.key === "Escape" && !event.isComposing && onfinished(),
  });
  const buttons = { approve: answerButton("Approve", "approve"), reject: answerButton("Reject", "reject") };
  const takeBack = linkButton("Take my answer back", () => decide(null));
  const hint = html("p", { class: "quiet hint key-only" }, "Esc ends the note.");

  function answerButton(label, decision) {
    const button = html(
      "button",
      {
        type: "button",
        class: decision,
        "aria-keyshortcuts": decision[0],
        onclick: () => decide(decision),
        onkeydown: (event) => keepTyping(event, decision),
        onblur: () => delete button.dataset.letter,
      },
      label,
      html("kbd", { "aria-hidden": "true" }, decision[0].toUpperCase()),
    );
    return button;
  }

  function keepTyping(event, decision) {
    const { letter = "" } = event.target.dataset;
    // A space would press the button.
    if (!isTyped(event) || !(letter || event.key === " ")) return;
    event.stopPropagation();
    if (event.key === letter) return;
    // A capital does not go on with a word. After R it begins the reason.
    if (letter && decision === "reject" && isCapital(event)) return decide(decision);
    note.value += letter;
    writeIn(note);
  }

  function decide(decision) {
    save(() => answers.decide(question, decision));
    if (decision === "reject") writeIn(note);
    else onfinished();
  }

  function save(change) {
    change();
    refresh();
    onchange();
  }

  function refresh() {
    const { decision, note: text } = answers.draft(question);
    for (const [name, button] of Object.entries(buttons)) setPressed(button, name === decision);
    if (note.value !== text) note.value = text;
    note.placeholder = decision === "reject" ? "Say why. A rejection needs a reason." : "Note, if any (W)";
    note.ariaInvalid = String(answers.lacksReason(question));
    takeBack.hidden = !decision;
  }

  refresh();
  return html(
    "div",
    { class: "reply" },
    buttons.approve,
    buttons.reject,
    note,
    html("div", { class: "under" }, takeBack, hint),
  );
}
