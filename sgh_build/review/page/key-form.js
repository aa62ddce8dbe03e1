// Making a key, or bringing one from another computer.

function saveKeyFile(answers) {
  return download(`PRIVATE signing key ${answers.name}`, answers.key);
}

function newKeyForm(answers, done) {
  async function make(values) {
    if (values.get("passphrase") !== values.get("again"))
      throw new Error("The two passphrases differ. Type them again.");
    answers.useKey(await makeKey(values.get("passphrase")));
    done(
      `Your key is made. A spare copy, ${saveKeyFile(answers)}, is in your Downloads. Keep it, and send it to nobody. Now sign, below.`,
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
  async function load(values) {
    answers.useKey(await readKeyFile(values.get("file")));
    done("Your key is ready. Now sign, below.");
  }
  return form(
    load,
    field("Your key file", { name: "file", type: "file", accept: ".json" }),
    submitButton("Use this key"),
  );
}

function firstKeySection(answers, done) {
  const isListed = page.gates.some((gate) => gate.may_sign.some((signer) => answers.isMine(signer)));
  const existing = folded("I made a key before, on another computer or browser", keyFileForm(answers, done));
  existing.open = isListed;
  return html(
    "section",
    { class: "card" },
    html("h2", {}, "First, make your signing key"),
    html(
      "p",
      {},
      "A key is your personal seal. It stays with you, locked by a passphrase that nobody else should know, not even the author.",
    ),
    isListed &&
      notice(
        "caution",
        "The author already knows a key of yours. Use its file, or they will have to confirm a new key with you.",
      ),
    newKeyForm(answers, done),
    existing,
  );
}

function keyHelp(answers, done) {
  return folded(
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

/** What the author asks for by phone, before they count a key that they do not know. */
function checkNumberSection(answers) {
  const section = html("section", { class: "card" });
  fingerprintOf(answers.key.public_key).then(({ fingerprint, checkNumber }) =>
    put(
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
