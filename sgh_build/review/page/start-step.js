// Who the signer is, and which questions are theirs.

function choice(input, ...lines) {
  return html("label", { class: "choice" }, html("input", input), html("span", {}, lines));
}

function gateChoice(gate, answers, checked) {
  const isReady = gate.waits_for.length === 0;
  const wait = gate.is_last ? "this is signed last, on a new page, once all else is." : gate.waits_for[0];
  const about = gate.signed_for === "image" ? "each image" : "the package";
  const state = answers.hasFinished(gate)
    ? "Already signed. Tick it only to change an answer."
    : gate.dropped
      ? "The author has dropped this question. Its rejection blocks the release until it is lifted here."
      : `Who answers: ${gate.who}`;
  return choice(
    { type: "checkbox", name: "gate", value: gate.name, disabled: !isReady, checked },
    html("span", { class: "eyebrow" }, `${titleOf(gate.name)}, for ${about}`),
    html("b", {}, gate.question),
    html("span", { class: "quiet" }, isReady ? state : `Not yet: ${wait}`),
  );
}

/** `ticked` names the gates to tick. */
function gateChoices(answers, ticked) {
  const offered = answers.offeredGates;
  const whose =
    offered.length > 0
      ? "These are the questions that the author has listed you for."
      : "The author has listed you for no question on this page.";
  return [
    offered.length > 0 &&
      html(
        "div",
        { class: "choices" },
        offered.map((gate) => gateChoice(gate, answers, ticked.includes(gate.name))),
      ),
    answers.person &&
      offered.length < page.gates.length &&
      notice(
        offered.length > 0 ? "plain" : "caution",
        `${whose} To answer another, ask them to list you for it, and to send a new page.`,
      ),
  ];
}

/** Asks whether a new name is a correction or a colleague. Neither is the default. */
function samePersonChoices(earlier) {
  const option = (value, words) =>
    choice({ type: "radio", name: "person", value, required: true }, html("b", {}, words));
  return [
    html("h2", {}, `This browser holds ${counted(earlier.countKept, "answer")} by ${earlier.name}`),
    html(
      "div",
      { class: "choices" },
      option("same", "They are mine, and I am correcting my address. Keep them."),
      option("other", "I am someone else. Leave them as they are."),
    ),
  ];
}

function startForm(earlier, begin) {
  const name = nameField(earlier?.name);
  const [person, gates] = [html("div", { class: "part" }), html("div", { class: "part" })];
  let chosen = null;

  function refresh() {
    const answers = new Answers(name.querySelector("input").value);
    const isNew = earlier?.countKept > 0 && !earlier.isMine(answers);
    if (isNew !== person.hasChildNodes()) setChildren(person, isNew && samePersonChoices(earlier));
    setChildren(gates, gateChoices(answers, chosen ?? answers.gates.map((gate) => gate.name)));
  }

  function ticked() {
    return [...gates.querySelectorAll(":checked")].map((box) => box.value);
  }

  function start(values) {
    if (!values.has("gate")) throw new Error("No question is ticked.");
    const own = page.gates.filter((gate) => values.getAll("gate").includes(gate.name));
    const apart = own.filter((gate) => own.some((other) => needOtherPeople(gate, other)));
    if (apart.length > 0) {
      const titles = apart.map(({ name }) => titleOf(name)).join(" and ");
      throw new Error(`${titles} must be answered by different people. Tick only yours.`);
    }
    return begin(values.get("name"), values.getAll("gate"), values.get("person") === "same" && earlier);
  }

  gates.addEventListener("change", () => (chosen = ticked()));
  person.addEventListener("change", ({ target }) => {
    if (target.value === "same") chosen ??= earlier.gates.map((gate) => gate.name);
    refresh();
  });
  name.addEventListener("input", refresh);
  refresh();
  return form(
    start,
    name,
    person,
    html("h2", {}, "Which questions are you answering?"),
    gates,
    submitButton("Begin"),
  );
}

/** Says which gates are signed on a sample, and what the answers will show. Gates that are alike share it. */
function sampleNotice(gates) {
  const sampled = gates.filter(({ sample_words }) => sample_words.length > 0);
  return [...Map.groupBy(sampled, ({ sample_words }) => sample_words.join(" ")).values()].map((alike) => {
    const [meaning, ...progress] = alike[0].sample_words;
    const titles = namesOf(alike).map(titleOf).join(", ").toLowerCase();
    return notice(
      "plain",
      html("p", {}, html("b", {}, `This is a sample, for ${titles}. `), meaning),
      collapsible("Where the sample stands", bullets(progress)),
    );
  });
}

/** The heading, the opening words, and a title and a sentence for each thing that the signer will do. */
function introduction() {
  const made = `Software made ${counted(page.slots, "image")}.`;
  const send = ["Send one file back.", "The page itself sends nothing, and needs no internet."];
  if (page.draws.length > 0) {
    return {
      heading: "Please draw the sample that you will review",
      lead: `${made} You will be asked to look at a random sample of them. So that the author cannot choose it, you draw it. That takes two minutes, and this page shows no image.`,
      outline: [
        ["Draw.", "You choose a passphrase, and press one button."],
        send,
        ["Wait for the images.", "The author sends a new folder with those that you drew."],
      ],
    };
  }
  const asksOfImages = page.questions.some(({ standing }) => standing.slot);
  const look =
    page.sheets && asksOfImages ? "Mark the faulty images, and confirm each sheet." : "Approve or reject.";
  return {
    heading: `Please review ${asksOfImages ? "these" : "this package of"} synthetic images`,
    lead: `${made} Nothing is released until people have looked and signed. You are not asked again about what you have signed before.`,
    outline: [
      ["Look and answer.", `${look} You can stop at any time, and your answers are kept.`],
      ["Sign.", "You choose a passphrase. Nothing is signed until you confirm it."],
      send,
    ],
  };
}

function startStep(answers, begin) {
  const { heading, lead, outline } = introduction();
  return html(
    "div",
    { class: "sheet" },
    html("h1", {}, heading),
    html("p", { class: "lead" }, lead),
    page.batch &&
      notice(
        "plain",
        `This folder is batch ${page.batch[0]} of ${page.batch[1]}, with ${counted(page.finals.length, "image")}. `,
        "Batches can be done in any order. Sign each, and send one file for each.",
      ),
    sampleNotice(page.gates),
    html(
      "ol",
      { class: "outline" },
      outline.map(([title, words]) => html("li", {}, html("b", {}, title), ` ${words}`)),
    ),
    page.faults.length > 0 &&
      notice(
        "bad",
        html("b", {}, "These images fail automatic checks, and cannot be released as they are."),
        bullets(page.faults),
      ),
    startForm(answers, begin),
  );
}
