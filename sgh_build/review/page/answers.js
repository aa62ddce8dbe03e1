// One signer's answers: those not yet signed, those signed in this browser, and those on record.
//
// Each is kept under the digest of what was asked. So it holds on a later page of the same project
// for as long as the pixels, the label and the findings do.

const ANSWERS_FORMAT = "sgh-build/answers/1";

function gateOf(question) {
  return page.gates.find((gate) => gate.name === question.gate);
}

function questionsOf(gate) {
  return page.questions.filter((question) => question.gate === gate.name);
}

class Answers {
  /** Why the key in this browser cannot sign here. `checkKey` finds it out. */
  keyObjection = null;

  /** A spelling that the author or this browser knows is kept to, whatever its capitals. */
  constructor(typed) {
    this.name = typed;
    const listed = keysListedFor(typed);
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
    return isSameName(name, this.name);
  }

  get offeredGates() {
    return gatesOfferedTo(this.name);
  }

  /** Whether, by what is on record, a gate has nothing left to ask of them. */
  hasFinished(gate) {
    return questionsOf(gate).every((it) => it.standing.state === "signed" || this.#approvedOnRecord(it));
  }

  /** Those that they chose on this page. Until then, the unfinished ones that seem to be theirs. */
  get gates() {
    const ready = this.offeredGates.filter((gate) => gate.waits_for.length === 0);
    const chosen = ready.filter((gate) => this.#get("gates", []).includes(gate.name));
    if (this.#get("page", null) === page.id) return chosen;
    const isListed = keysListedFor(this.name).length > 0;
    const guesses = isListed ? [ready] : [chosen, ready.filter((it) => it.signed_for === "image"), ready];
    const unfinished = guesses.map((gates) => gates.filter((gate) => !this.hasFinished(gate)));
    return unfinished.find((gates) => gates.length > 0) ?? [];
  }

  chooseGates(names) {
    this.#set("gates", names);
    this.#set("page", page.id);
    this.#set(
      "withdrawn",
      this.#get("withdrawn", []).filter((name) => !names.includes(name)),
    );
  }

  /** Leaves a gate's signed answers out of later files, until they choose that gate again. */
  withdraw(gate) {
    this.chooseGates(this.gates.map(({ name }) => name).filter((name) => name !== gate));
    this.#set("withdrawn", [...this.#get("withdrawn", []), gate]);
  }

  get questions() {
    return this.gates.flatMap(questionsOf);
  }

  get #storedKey() {
    return recall(["key", this.name.toLowerCase()], null);
  }

  get key() {
    return this.keyObjection ? null : this.#storedKey;
  }

  async checkKey() {
    this.keyObjection = this.#storedKey && (await objectionTo(this.#storedKey, this.name));
    if (this.keyObjection) this.#unsign();
  }

  useKey(key) {
    if (key.public_key !== this.#storedKey?.public_key) this.#unsign();
    remember(["key", this.name.toLowerCase()], { ...key, name: this.name });
    this.keyObjection = null;
  }

  /** What was signed here, and is not on record yet, goes back to being answers to sign. */
  #unsign() {
    const reopened = this.#signed.map(({ id, decision, note }) => [id, { decision, note }]);
    this.#set("drafts", { ...Object.fromEntries(reopened), ...this.#get("drafts", {}) });
    this.#set("signed", []);
  }

  /** How many questions of this page they have answered or made a note on, beside what is on record. */
  get countKept() {
    const ids = new Set([...Object.keys(this.#get("drafts", {})), ...this.#signed.map(({ id }) => id)]);
    return page.questions.filter(({ id }) => ids.has(id)).length;
  }

  /** Takes over what the same person did under a wrong name. A statement names its signer, so it is signed anew. */
  async takeOver(other) {
    const { key, gates } = other;
    other.#unsign();
    this.#set("drafts", { ...this.#get("drafts", {}), ...other.#get("drafts", {}) });
    other.#set("drafts", {});
    this.chooseGates(gates.map(({ name }) => name));
    if (key && !this.#storedKey && !(await objectionTo(key, this.name))) this.useKey(key);
  }

  /** Signed here, and not on record when this page was made. */
  get #signed() {
    const onRecord = new Set(page.on_record);
    return this.#get("signed", []).filter(({ digest }) => !onRecord.has(digest));
  }

  /** Those of them that this page asks of them. The project would refuse any other. */
  get toSend() {
    const gates = this.offeredGates.filter(({ name }) => !this.#get("withdrawn", []).includes(name));
    const ids = new Set(gates.flatMap(questionsOf).map(({ id }) => id));
    return this.#signed.filter(({ id }) => ids.has(id));
  }

  draft(question) {
    return this.#get("drafts", {})[question.id] ?? { decision: null, note: "" };
  }

  #setDraft(question, draft) {
    const drafts = { ...this.#get("drafts", {}), [question.id]: draft };
    if (!draft.decision && !draft.note && !draft.reason) delete drafts[question.id];
    this.#set("drafts", drafts);
  }

  setNote(question, note) {
    this.#setDraft(question, { ...this.draft(question), note });
  }

  /** A rejection's reason goes with it, and comes back if they reject again. */
  decide(question, decision) {
    const draft = this.draft(question);
    if (decision === "reject")
      this.#setDraft(question, { decision, note: draft.note || (draft.reason ?? "") });
    else if (draft.decision === "reject")
      this.#setDraft(question, { decision, note: "", reason: draft.note });
    else this.#setDraft(question, { ...draft, decision });
  }

  /** A rejection on record is put to them again, since it is theirs to lift. */
  #approvedOnRecord({ standing }) {
    const signedAny = (signatures) => signatures.some(({ signer }) => this.isMine(signer));
    return signedAny(standing.approvals) && !signedAny(standing.rejections);
  }

  signedDecision(question) {
    const here = this.#signed.findLast(({ id }) => id === question.id);
    return here?.decision ?? (this.#approvedOnRecord(question) ? "approve" : null);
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

  async #statement(question, signedHere) {
    const { decision, note } = this.draft(question);
    const { template } = question;
    const follows = signedHere.filter(({ id }) => id === question.id || gateOf(question).is_last);
    const rejections = [
      ...question.standing.rejections.filter(({ signer }) => this.isMine(signer)),
      ...follows.filter((earlier) => earlier.id === question.id && earlier.decision === "reject"),
    ];
    const salt = crypto.getRandomValues(new Uint8Array(32));
    const annex = asJson({
      ...template.annex,
      salt: [...salt].map((byte) => byte.toString(16).padStart(2, "0")).join(""),
      note: note.trim().toWellFormed(),
      after: [...template.annex.after, ...follows.map(({ digest }) => digest)].sort(),
      lifts: decision === "approve" ? rejections.map(({ digest }) => digest).sort() : [],
    });
    const statement = asJson({
      ...template.statement,
      predicate: {
        ...template.statement.predicate,
        decision,
        signer: this.name,
        signed_at: new Date().toISOString().replace(/\.\d+/, ""),
        annex: await sha256(annex),
      },
    });
    return { statement, annex };
  }

  async sign(questions, privateKey) {
    const [earlier, added, drafts] = [this.toSend, [], this.#get("drafts", {})];
    for (const question of questions) {
      const { statement, annex } = await this.#statement(question, [...earlier, ...added]);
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
        annex,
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
    const statements = this.toSend.map(({ statement, annex, signature }) => ({ statement, annex, signature }));
    return { schema: ANSWERS_FORMAT, public_key: this.key.public_key, statements };
  }

  /** For `sgh-build sign --from`. */
  async unsignedFile() {
    const statements = await Promise.all(
      this.unsigned.map(async (question) => ({ ...(await this.#statement(question, [])), signature: null })),
    );
    return { schema: ANSWERS_FORMAT, public_key: null, statements };
  }
}
