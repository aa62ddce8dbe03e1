// Making a key, or bringing one from another computer.

/** Downloads the key. The file's name holds the start of the check number, so it overwrites no other key. */
async function saveKeyFile(answers) {
  const { checkNumber } = await fingerprintOf(answers.key.public_key);
  return download(`PRIVATE signing key ${checkNumber.slice(0, 9)} ${answers.name}`, answers.key);
}

function newKeyForm(answers, done) {
  async function make(values) {
    if (values.get("passphrase") !== values.get("again"))
      throw new Error("The two passphrases differ. Type them again.");
    answers.useKey(await makeKey(values.get("passphrase")));
    done(
      `Your key is made. A spare copy, ${await saveKeyFile(answers)}, is in your Downloads. Keep it, and send it to nobody. Now sign, below.`,
    );
  }
  const secret = { type: "password", minlength: MIN_PASSPHRASE, autocomplete: "new-password" };
  return form(
    make,
    field(`Choose a passphrase of ${MIN_PASSPHRASE} characters or more, such as four unrelated words`, {
      name: "passphrase",
      ...secret,
    }),
    field("The same passphrase again", { name: "again", ...secret }),
    submitButton("Make my key"),
  );
}

function keyFileForm(answers, done) {
  const waysOut = html("div", { class: "tools" });

  function use(key) {
    answers.useKey(key);
    done("Your key is ready. Now sign, below.");
  }

  async function useAs(owner, key) {
    await signIn(owner, { correcting: answers, key });
    navigate(stepsFor(currentAnswers).at(-1));
  }

  async function load(values) {
    setChildren(waysOut);
    const key = await readKeyFile(values.get("file"));
    const objection = await objectionTo(key, answers.name);
    const isListed = (await keyStatus(key)).owners.length > 0;
    const madeFor = !isListed && key.name && !isSameName(key.name, answers.name) ? key.name : null;
    if (!objection && !madeFor) return use(key);
    const owner = objection ? objection.owner : madeFor;
    setChildren(
      waysOut,
      owner && shortcutButton(`I am ${owner}. Keep my answers`, null, () => useAs(owner, key)),
      !objection && shortcutButton(`That was a mistake. I am ${answers.name}`, null, () => use(key)),
    );
    throw new Error(`That key ${objection?.why ?? `was made for ${madeFor}, not for ${answers.name}.`}`);
  }

  const label = "Your key file. Its name begins with PRIVATE-signing-key";
  return [
    form(load, field(label, { name: "file", type: "file", accept: ".json" }), submitButton("Use this key")),
    waysOut,
  ];
}

function bringKeyFirst(answers, done) {
  return [
    html("h2", {}, "First, bring your signing key"),
    html("p", {}, "The author already knows a key of yours. Choose the spare copy from when you made it."),
    keyFileForm(answers, done),
    collapsible(
      "I have lost that file, or forgot my passphrase",
      html("p", {}, "Make a new key. The author will phone you to confirm it."),
      newKeyForm(answers, done),
    ),
  ];
}

function makeKeyFirst(answers, done) {
  return [
    html("h2", {}, "First, make your signing key"),
    html(
      "p",
      {},
      "A key is your personal seal. It stays with you, locked by a passphrase that nobody else should know, not even the author.",
    ),
    newKeyForm(answers, done),
    collapsible("I made a key before, on another computer or browser", keyFileForm(answers, done)),
  ];
}

/** The forms for someone who has no key in this browser, or none that can sign. */
function firstKeySection(answers, done) {
  return html(
    "section",
    { class: "card" },
    answers.keyObjection && notice("bad", `The key in this browser ${answers.keyObjection.why}`),
    (hasValidKey(answers.name) ? bringKeyFirst : makeKeyFirst)(answers, done),
  );
}

function keyHelp(answers, done) {
  return collapsible(
    "I forgot my passphrase, or want to use another key",
    html(
      "p",
      {},
      "A passphrase cannot be recovered. Make a new key, and tell the author. Your answers are kept.",
    ),
    newKeyForm(answers, done),
    keyFileForm(answers, done),
    html(
      "button",
      { type: "button", onclick: () => saveKeyFile(answers) },
      "Save another copy of my present key",
    ),
  );
}

/** Shows the number that the author asks for by phone, before they list a new key. */
function checkNumberSection(answers) {
  const section = html("section", { class: "card" });
  fingerprintOf(answers.key.public_key).then(({ fingerprint, checkNumber }) =>
    setChildren(
      section,
      html("h2", {}, "Your check number"),
      html(
        "p",
        {},
        "The first time that you use this key, the author will phone you. Read them this number, so that they know the key is yours. It is no secret.",
      ),
      html("p", { class: "check-number" }, checkNumber),
      html("p", { class: "quiet" }, "The key's full fingerprint: ", html("code", {}, fingerprint)),
    ),
  );
  return section;
}
