// Drawing a sample. The signer's browser supplies the randomness, and this page holds no image.

const RANDOM_BYTES = 32;

function drawsFor(answers) {
  return page.draws.filter(({ gate }) => namesOf(answers.gates).includes(gate));
}

/** Their entries by the id of each draw. A draw is made once, and sent again whenever it is asked for. */
function drawnPath(answers) {
  return [page.project, answers.name.toLowerCase(), "drawn"];
}

function drawStatement({ template }, answers, random) {
  const { predicate } = template.statement;
  const statement = {
    ...template.statement,
    predicate: { ...predicate, draw: { ...predicate.draw, random } },
  };
  const blank = { note: "", reservation: "", after: [], lifts: [] };
  const signed = { decision: "draw", signer: answers.name, time: new Date() };
  return fillTemplate({ ...template, statement }, { ...blank, ...signed });
}

async function signDraws(draws, answers, privateKey) {
  const [drawn, publicKey] = [{ ...readStored(drawnPath(answers), {}) }, answers.key.public_key];
  // With one value for all gates, they draw the same images, and one look answers for them all.
  // It is never an earlier draw's: an author who knew it could fit the set to it.
  const random = toHex(crypto.getRandomValues(new Uint8Array(RANDOM_BYTES)));
  for (const draw of draws) {
    const entry = drawn[draw.id] ?? (await drawStatement(draw, answers, random));
    const signature = await sshSignature(privateKey, publicKey, gateOf(draw).namespace, entry.statement);
    drawn[draw.id] = { ...entry, signature, publicKey };
  }
  writeStored(drawnPath(answers), drawn);
  // Their later files hold it too, so that a draw which the author did not import still comes to light.
  answers.signed.carry(signedDraws(answers));
}

/** The entry for each of their draws. Null while any is not signed with their present key. */
function signedDraws(answers) {
  const entries = drawsFor(answers).map(({ id }) => readStored(drawnPath(answers), {})[id]);
  return entries.every((entry) => entry && entry.publicKey === answers.key?.public_key) ? entries : null;
}

/** Returns the file's name. */
function saveDraws(answers) {
  const file = answerFile(answers, answers.key.public_key, signedDraws(answers));
  return download(`signed-answers draw ${page.project} ${answers.name}`, file);
}

function drawingSection(answers, done) {
  async function draw(values) {
    await signDraws(drawsFor(answers), answers, await unlockKey(answers.key, values.get("passphrase")));
    done(`The sample is drawn. The file ${saveDraws(answers)} is in your Downloads.`);
  }
  return titledCard(
    `Sign the draw as ${answers.name}`,
    html("p", {}, "This approves no image. It puts on record which images you yourself must review."),
    form(
      draw,
      field("Your passphrase", { name: "passphrase", type: "password", autocomplete: "current-password" }),
      submitButton("Draw the sample"),
    ),
    keyHelp(answers, done),
  );
}

function drawnSection(answers, done) {
  return sendCard(
    { verb: "Attach", prefix: "signed-answers-draw" },
    "The author then sends you a new folder, with the images that were drawn.",
    html("p", {}, "A sample is drawn once. If you are asked to draw again, this page gives the same file."),
    shortcutButton("Save the file again", null, () =>
      done(`The file ${saveDraws(answers)} is in your Downloads.`),
    ),
  );
}

/** `news` is a sentence on what the signer's last action did. */
function drawStep(answers, news) {
  const done = (words) => showMain(drawStep(answers, words));
  const isDrawn = !!signedDraws(answers);
  const alike = Map.groupBy(drawsFor(answers), ({ words }) => words.join(" "));
  const about = ([words, draws]) =>
    titledCard(draws.map(({ gate }) => titleOf(gate)).join(", "), html("p", {}, words));
  return html(
    "div",
    { class: "sheet" },
    html("h1", {}, isDrawn ? "Thank you. One step is left" : "Draw the sample"),
    news && html("div", { class: "notice good", role: "status" }, news),
    isDrawn
      ? drawnSection(answers, done)
      : [[...alike].map(about), (answers.key ? drawingSection : firstKeySection)(answers, done)],
    answers.key && checkNumberSection(answers),
  );
}
