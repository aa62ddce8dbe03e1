// One signer's answers: those not yet signed, those signed in this browser, and those on record.
//
// Each is kept under the digest of what was asked. So it holds on a later page of the same project
// for as long as the pixels, the label and the findings do.

const ANSWERS_FORMAT = "sgh-build/answers/1";

function gateOf(question) {
  return page.gates.find((gate) => gate.name === question.gate);
}

class Answers {
  /** The list of signers tells capitals apart and people do not, so a known spelling is kept to. */
  constructor(typed) {
    this.name = typed;
    const listed = page.gates.flatMap((gate) => gate.may_sign).filter((signer) => this.isMine(signer));
    if (!listed.some(({ name }) => name === typed)) this.name = listed[0]?.name ?? this.#get("name", typed);
  }

  // Storage is read each time, since the page may be open in two tabs.
  #get(what, otherwise) {
    return recall([page.project, this.name.toLowerCase(), what], otherwise);
  }

  #set(what, value) {
    remember([page.project, this.name.toLowerCase(), what], value);
  }

  isMine({ name }) {
    return name.toLowerCase() === this.name.toLowerCase();
  }

  /** Those that they chose. At first, those that they are listed for, or else those about images. */
  get gates() {
    const ready = page.gates.filter((gate) => gate.waits_for.length === 0);
    const choices = [
      ready.filter((gate) => this.#get("gates", []).includes(gate.name)),
      ready.filter((gate) => gate.may_sign.some((signer) => this.isMine(signer))),
      ready.filter((gate) => gate.signed_for === "image"),
    ];
    return choices.find((gates) => gates.length > 0) ?? ready;
  }

  chooseGates(names) {
    this.#set("gates", names);
  }

  get questions() {
    const names = this.gates.map((gate) => gate.name);
    return page.questions.filter((question) => names.includes(question.gate));
  }

  get key() {
    return recall(["key", this.name.toLowerCase()], null);
  }

  /** What another key signed, and is not on record yet, goes back to being unsigned. */
  useKey(key) {
    if (key.public_key !== this.key?.public_key) {
      const reopened = this.#signed.map(({ id, decision, note }) => [id, { decision, note }]);
      this.#set("drafts", { ...Object.fromEntries(reopened), ...this.#get("drafts", {}) });
      this.#set("signed", []);
    }
    remember(["key", this.name.toLowerCase()], key);
  }

  /** Signed here, and not on record when this page was made. */
  get #signed() {
    const onRecord = new Set(page.on_record);
    return this.#get("signed", []).filter(({ digest }) => !onRecord.has(digest));
  }

  /** Those of them that this page asks about. The project would refuse any other. */
  get toSend() {
    const ids = new Set(page.questions.map(({ id }) => id));
    return this.#signed.filter(({ id }) => ids.has(id));
  }

  draft(question) {
    return this.#get("drafts", {})[question.id] ?? { decision: null, note: "" };
  }

  setDraft(question, change) {
    this.#set("drafts", {
      ...this.#get("drafts", {}),
      [question.id]: { ...this.draft(question), ...change },
    });
  }

  /** The decision that they have signed. A rejection on record is put to them again, since only they can lift it. */
  signedDecision(question) {
    const { approvals, rejections } = question.standing;
    const signedAny = (signatures) => signatures.some(({ signer }) => this.isMine(signer));
    const onRecord = signedAny(approvals) && !signedAny(rejections) ? "approve" : null;
    return this.#signed.findLast(({ id }) => id === question.id)?.decision ?? onRecord;
  }

  /** Whether it needs no more of them: they signed it, or enough others have. */
  isSettled(question) {
    return (
      !this.draft(question).decision &&
      (question.standing.state === "signed" || !!this.signedDecision(question))
    );
  }

  isUnanswered(question) {
    return !this.draft(question).decision && !this.isSettled(question);
  }

  lacksReason(question) {
    const { decision, note } = this.draft(question);
    return decision === "reject" && !note.trim();
  }

  get unsigned() {
    return this.questions.filter((question) => this.draft(question).decision);
  }

  #statement(question, signedHere) {
    const { decision, note } = this.draft(question);
    const { predicate } = question.statement;
    const follows = signedHere.filter(({ id }) => id === question.id || gateOf(question).is_last);
    return asJson({
      ...question.statement,
      predicate: {
        ...predicate,
        decision,
        note: note.trim().toWellFormed(),
        signer: this.name,
        signed_at: new Date().toISOString().replace(/\.\d+/, ""),
        after: [...predicate.after, ...follows.map(({ digest }) => digest)].sort(),
      },
    });
  }

  async sign(questions, privateKey) {
    const [earlier, added, drafts] = [this.toSend, [], this.#get("drafts", {})];
    for (const question of questions) {
      const statement = this.#statement(question, [...earlier, ...added]);
      const signature = await sshSignature(
        privateKey,
        this.key.public_key,
        gateOf(question).namespace,
        statement,
      );
      added.push({
        id: question.id,
        ...this.draft(question),
        digest: await sha256(statement),
        statement,
        signature,
      });
      delete drafts[question.id];
    }
    this.#set("signed", [...this.#signed, ...added]);
    this.#set("drafts", drafts);
    this.#set("name", this.name);
  }

  /** It repeats what earlier files held, so it does not matter whether those arrived. */
  signedFile() {
    const statements = this.toSend.map(({ statement, signature }) => ({ statement, signature }));
    return { schema: ANSWERS_FORMAT, public_key: this.key.public_key, statements };
  }

  /** For `sgh-build sign --from`. */
  unsignedFile() {
    const statements = this.unsigned.map((question) => ({
      statement: this.#statement(question, []),
      signature: null,
    }));
    return { schema: ANSWERS_FORMAT, public_key: null, statements };
  }
}
