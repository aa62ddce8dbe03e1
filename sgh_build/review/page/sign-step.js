// Reading the answers over, signing them, and saving the one file that goes back.

const PLACES_NAMED = 12;

/** Names a few questions' images, and counts many. */
function subjectsOf(questions) {
  if (questions.length > PLACES_NAMED) return counted(questions.length, "image");
  return questions
    .map(({ standing }) => (standing.slot ? `image\u00a0${standing.slot}` : "the package"))
    .join(", ");
}

function linkTo(question) {
  const { slot } = question.standing;
  return html(
    "a",
    { href: slot ? `#images/${slot}` : "#package" },
    slot ? `Image\u00a0${slot}` : "The package",
  );
}

function answerTable(answers, questions) {
  const row = (gate) => {
    const own = questions.filter((question) => question.gate === gate.name);
    const which = (decision) =>
      subjectsOf(own.filter((question) => answers.draft(question).decision === decision));
    return (
      own.length > 0 &&
      html(
        "tr",
        {},
        html("th", { scope: "row" }, gate.question),
        ["approve", "reject"].map((decision) => html("td", { class: decision }, which(decision))),
      )
    );
  };
  const wordsOn = (question) => {
    const { decision, note } = answers.draft(question);
    return `${DECIDED[decision]}: ${note}`;
  };
  // A faulty tile has one reason for all its questions, which is given once.
  const noted = Map.groupBy(
    questions.filter((question) => noteOf(question, answers)),
    (question) => `${question.standing.slot} ${wordsOn(question)}`,
  );
  const noteOn = (alike) => [
    linkTo(alike[0]),
    `, ${alike.map(({ gate }) => titleOf(gate).toLowerCase()).join(", ")}, ${wordsOn(alike[0])}`,
  ];
  return titledCard(
    "Your answers",
    html(
      "table",
      {},
      html(
        "tr",
        {},
        ["Question", "Approved", "Rejected"].map((title) => html("th", { scope: "col" }, title)),
      ),
      page.gates.map(row),
    ),
    bullets([...noted.values()].map(noteOn)),
  );
}

function placesOf(questions) {
  const bySlot = new Map(questions.map((question) => [question.standing.slot, question]));
  const named = [...bySlot.values()]
    .sort((a, b) => (a.standing.slot ?? Infinity) - (b.standing.slot ?? Infinity))
    .slice(0, PLACES_NAMED)
    .map((question, index) => [index > 0 && ", ", linkTo(question)]);
  return [named, bySlot.size > PLACES_NAMED && ` and ${counted(bySlot.size - PLACES_NAMED, "other")}`];
}

function signingSection(answers, questions, done) {
  const words = `sign ${counted(questions.length, "answer").replace(",", "")}`;
  const drafts = () => JSON.stringify(questions.map((question) => answers.draft(question)));
  const shown = drafts();
  async function sign(values) {
    if (values.get("confirmation").trim().toLowerCase() !== words)
      throw new Error(`That was not “${words}”. Nothing was signed.`);
    const privateKey = await unlockKey(answers.key, values.get("passphrase"));
    if (drafts() !== shown)
      throw new Error("Your answers were changed in another tab. Reload this page, and read them over.");
    await signAnswers(questions, answers, privateKey);
    done(`Signed. The file ${saveFile(answers)} is in your Downloads.`);
  }
  return titledCard(
    `Sign as ${answers.name}`,
    html(
      "p",
      {},
      "Your signature holds for exactly what you were shown. If an image or its label changes, you are asked again.",
      " The recipient is shown your approvals, with your address and the time. Your notes stay with the author.",
    ),
    form(
      sign,
      field("Your passphrase", { name: "passphrase", type: "password", autocomplete: "current-password" }),
      field(["To confirm, type: ", html("b", {}, words)], {
        name: "confirmation",
        autocomplete: "off",
        autocapitalize: "none",
      }),
      submitButton("Sign and save the file"),
    ),
    keyHelp(answers, done),
  );
}

function ownKeySection(answers, done) {
  const save = async () =>
    done(
      `Saved ${download(`unsigned answers ${page.project} ${answers.name}`, await unsignedFile(answers))}. Nothing is signed yet.`,
    );
  return collapsible(
    "I have my own SSH key, and a copy of the project",
    html(
      "p",
      {},
      "Save your answers unsigned, then run ",
      html("code", {}, "sgh-build sign MANIFEST --from FILE --key KEY"),
      ".",
    ),
    html("button", { type: "button", onclick: save }, "Save my answers unsigned"),
  );
}

function noteList(answers) {
  const line = (question) => [
    linkTo(question),
    `, ${titleOf(question.gate).toLowerCase()}: ${noteOf(question, answers)}`,
  ];
  return titledCard(
    "Your notes on questions that you left open",
    html("p", { class: "quiet" }, "They go to the author in the same file. They are not signed."),
    bullets(answers.noted.map(line)),
  );
}

function reservationNotice(answers, questions) {
  const lines = questions
    .filter((question) => reservationOf(question, answers))
    .map((question) => [
      linkTo(question),
      `, ${titleOf(question.gate).toLowerCase()}: ${reservationOf(question, answers)}`,
    ]);
  return lines.length > 0 && notice("caution", "The recipient will read your reservations:", bullets(lines));
}

function liftingNotice(answers, questions) {
  const lines = questions
    .filter((question) => answers.draft(question).decision === "approve")
    .flatMap((question) =>
      answers
        .liftable(question)
        .map(({ signer, note }) => [
          linkTo(question),
          `, rejected by ${answers.isMine(signer) ? "you" : signer.name}: ${note}`,
        ]),
    );
  return lines.length > 0 && notice("caution", "You are approving what was rejected before:", bullets(lines));
}

/** `news` is a sentence on what the signer's last action did. */
function signStep(answers, news) {
  const done = (words) => showMain(signStep(answers, words));
  const { unsigned } = answers;
  const unanswered = answers.questions.filter((question) => answers.isUnanswered(question));
  const unexplained = unsigned.filter((question) => answers.needsReason(question));
  const canSign = unsigned.length > 0 && unexplained.length === 0;
  const isDone = unsigned.length === 0 && hasFileToSend(answers);
  return html(
    "div",
    { class: "sheet" },
    html(
      "h1",
      {},
      isDone
        ? "Thank you. One step is left"
        : unsigned.length > 0
          ? "Read over and sign"
          : "There is nothing to sign",
    ),
    news && html("div", { class: "notice good", role: "status" }, news),
    unexplained.length > 0 &&
      notice("bad", "A rejection needs a reason. Add a note to: ", placesOf(unexplained)),
    unanswered.length > 0 &&
      notice(
        "caution",
        `${counted(unanswered.length, "question")} without an answer will stay open: `,
        placesOf(unanswered),
        page.sheets && [". ", html("a", { href: "#images" }, "Go on with the sheets")],
      ),
    canSign && !answers.key && firstKeySection(answers, done),
    unsigned.length > 0 && answerTable(answers, unsigned),
    unsigned.length > 0 && sampleNotice(answers.gates),
    reservationNotice(answers, unsigned),
    liftingNotice(answers, unsigned),
    answers.noted.length > 0 && noteList(answers),
    canSign && [answers.key && signingSection(answers, unsigned, done), ownKeySection(answers, done)],
    isDone && sendSection(answers, done),
    answers.key && checkNumberSection(answers),
  );
}
