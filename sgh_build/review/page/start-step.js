// Who the signer is, and which questions are theirs.

function gateChoice(gate) {
  const isReady = gate.waits_for.length === 0;
  const wait = gate.is_last ? "this is signed last, on a new page, once all else is." : gate.waits_for[0];
  const about = gate.signed_for === "image" ? "each image" : "the package";
  return html(
    "label",
    { class: "choice" },
    html("input", { type: "checkbox", name: "gate", value: gate.name, disabled: !isReady }),
    html(
      "span",
      {},
      html("span", { class: "eyebrow" }, `${titleOf(gate.name)}, for ${about}`),
      html("b", {}, gate.question),
      html("span", { class: "quiet" }, isReady ? `Who answers: ${gate.who}` : `Not yet: ${wait}`),
    ),
  );
}

function startStep(answers, begin) {
  const name = nameField(answers?.name);
  const choices = page.gates.map(gateChoice);
  const boxes = choices.map((choice) => choice.querySelector("input"));
  let hasChosen = false;

  function suggestGates() {
    if (hasChosen) return;
    const { gates } = new Answers(name.querySelector("input").value);
    for (const box of boxes) box.checked = gates.some((gate) => gate.name === box.value);
  }

  function start(values) {
    if (!values.has("gate")) throw new Error("Tick at least one question.");
    begin(values.get("name"), values.getAll("gate"));
  }

  for (const box of boxes) box.addEventListener("change", () => (hasChosen = true));
  name.addEventListener("input", suggestGates);
  suggestGates();
  return html(
    "div",
    { class: "sheet" },
    html("h1", {}, "Please review these synthetic images"),
    html(
      "p",
      { class: "lead" },
      `Software made ${counted(page.finals.length, "image")}. Nothing is released until people have looked and signed. You are not asked again about what you have signed before.`,
    ),
    html(
      "ol",
      { class: "outline" },
      html(
        "li",
        {},
        html("b", {}, "Look and answer."),
        " Approve or reject. You can stop at any time, and your answers are kept.",
      ),
      html(
        "li",
        {},
        html("b", {}, "Sign."),
        " You choose a passphrase. Nothing is signed until you confirm it.",
      ),
      html(
        "li",
        {},
        html("b", {}, "Send one file back."),
        " The page itself sends nothing, and needs no internet.",
      ),
    ),
    page.faults.length > 0 &&
      notice(
        "bad",
        html("b", {}, "These images fail automatic checks, and cannot be released as they are."),
        bullets(page.faults),
      ),
    form(
      start,
      name,
      html("h2", {}, "Which questions are you answering?"),
      html("div", { class: "choices" }, choices),
      submitButton("Begin"),
    ),
  );
}
