// One signer's answers: which questions are theirs, what they have answered, and their key.
//
// Each answer is kept under the digest of what was asked. So it holds on a later page of the same project
// for as long as the pixels, the label and the findings do.

const questionsByGate = Map.groupBy(page.questions, ({ gate }) => gate);

function gateOf(question) {
  return page.gates.find((gate) => gate.name === question.gate);
}

function namesOf(gates) {
  return gates.map(({ name }) => name);
}

class Answers {
  /** Why the key in this browser cannot sign here. It is set by `open`. */
  keyObjection = null;
  #store;

  /** If the author's list or this browser knows the typed name in other capitals, that spelling is used. */
  constructor(typed) {
    this.#store = storeAt([page.project, typed.toLowerCase()]);
    this.person = personNamed(typed);
    this.name = this.person?.name ?? this.#store.get("name", typed);
    this.signed = new SignedHere(this.#store, this.name);
  }

  /** Call it before they begin, to bring what this browser holds in line with what the page knows. */
  async open() {
    this.#store.set("name", this.name);
    this.signed.carry(this.person?.carried ?? [], this.person?.sittings);
    this.keyObjection = this.#storedKey && (await objectionTo(this.#storedKey, this.name));
    // One key serves every project, so it may have been changed on the page of another.
    const isByOtherKey = ({ publicKey }) => publicKey && publicKey !== this.#storedKey?.public_key;
    if (this.keyObjection || this.signed.entries.some(isByOtherKey)) this.#unsign();
  }

  isMine({ name }) {
    return isSameName(name, this.name);
  }

  // Which questions are theirs

  get offeredGates() {
    return gatesOfferedTo(this.name);
  }

  /** A gate that the manifest has dropped is asked only where they can lift a rejection. */
  questionsAt(gate) {
    const own = questionsByGate.get(gate.name) ?? [];
    return gate.dropped ? own.filter((question) => this.liftable(question).length > 0) : own;
  }

  /** Whether, by what is on record, a gate has nothing left to ask of them. */
  hasFinished(gate) {
    if (page.draws.some((draw) => draw.gate === gate.name)) return false;
    return this.questionsAt(gate).every(
      (question) => question.standing.state === "signed" || this.#approvedOnRecord(question),
    );
  }

  /** The gates that they chose on this page. Until then, the unfinished ones that seem to be theirs. */
  get gates() {
    const ready = this.offeredGates.filter((gate) => gate.waits_for.length === 0);
    const chosen = ready.filter((gate) => this.#store.get("gates", []).includes(gate.name));
    if (this.#store.get("page", null) === page.id) return chosen;
    const guesses = this.person
      ? [ready]
      : [chosen, ready.filter((gate) => gate.signed_for === "image"), ready];
    const unfinished = guesses.map((gates) => gates.filter((gate) => !this.hasFinished(gate)));
    const guess = unfinished.find((gates) => gates.length > 0) ?? [];
    return guess.filter(
      (gate, place) => !guess.slice(0, place).some((earlier) => needOtherPeople(earlier, gate)),
    );
  }

  chooseGates(names) {
    this.#store.set("gates", names);
    this.#store.set("page", page.id);
    this.signed.withdrawn = this.signed.withdrawn.filter((name) => !names.includes(name));
  }

  /** Leaves a gate's answers out of later files, until they choose that gate again. */
  withdraw(gate) {
    this.chooseGates(namesOf(this.gates).filter((name) => name !== gate));
    this.signed.withdrawn = [...this.signed.withdrawn, gate];
  }

  get questions() {
    return this.gates.flatMap((gate) => this.questionsAt(gate));
  }

  /** Their questions about images, by slot. */
  get imageQuestions() {
    const own = this.questions.filter(({ standing }) => standing.slot);
    return Map.groupBy(own, ({ standing }) => standing.slot);
  }

  // Their key and their name

  get #storedKey() {
    return readStored(["key", this.name.toLowerCase()], null);
  }

  get key() {
    return this.keyObjection ? null : this.#storedKey;
  }

  useKey(key) {
    if (key.public_key !== this.#storedKey?.public_key) this.#unsign();
    writeStored(["key", this.name.toLowerCase()], { ...key, name: this.name });
    this.keyObjection = null;
  }

  /** What was signed here, and is not on record yet, goes back to being answers to sign. */
  #unsign() {
    const reopened = this.signed
      .retire()
      .map(({ id, decision, note, reservation, round }) => [id, { decision, note, reservation, round }]);
    this.#drafts = { ...Object.fromEntries(reopened), ...this.#drafts };
  }

  /** How many questions of this page they have answered or made a note on, beside what is on record. */
  get countKept() {
    const ids = new Set([...Object.keys(this.#drafts), ...this.signed.entries.map(({ id }) => id)]);
    return page.questions.filter(({ id }) => ids.has(id)).length;
  }

  /** Takes over what they did under a wrong name. A statement names its signer, so it is signed again. */
  async takeOver(other) {
    const { key, gates } = other;
    other.#unsign();
    this.#drafts = { ...this.#drafts, ...other.#drafts };
    other.#drafts = {};
    this.chooseGates(namesOf(gates));
    if (key && !this.#storedKey && !(await objectionTo(key, this.name))) this.useKey(key);
  }

  // What they have answered, and not yet signed

  get #drafts() {
    return this.#store.get("drafts", {});
  }

  set #drafts(drafts) {
    this.#store.set("drafts", drafts);
  }

  #signedReservation(question) {
    const recorded = question.standing.approvals.find(({ signer }) => this.isMine(signer));
    return this.signed.reservationOn(question) ?? recorded?.reservation ?? "";
  }

  /** A new draft starts with the reservation that they signed before, so that none is dropped unseen. */
  draft(question) {
    const blank = { decision: null, note: "", reservation: this.#signedReservation(question) };
    const draft = { ...blank, ...this.#drafts[question.id] };
    return isOvertaken(draft, question) ? { ...draft, decision: null } : draft;
  }

  /** Replaces each question's draft with what `change` makes of it, in one write. */
  #changeDrafts(questions, change) {
    const drafts = { ...this.#drafts };
    for (const question of questions) {
      const draft = change(this.draft(question));
      const hasWords = draft.note || draft.reason || draft.reservation !== this.#signedReservation(question);
      if (draft.decision || hasWords) drafts[question.id] = { ...draft, round: question.round };
      else delete drafts[question.id];
    }
    this.#drafts = drafts;
  }

  setNote(questions, note) {
    this.#changeDrafts(questions, (draft) => ({ ...draft, note }));
  }

  setReservation(questions, reservation) {
    this.#changeDrafts(questions, (draft) => ({ ...draft, reservation }));
  }

  /** Sets drafts' decision. A rejection's note is put aside with it, and restored if they reject again. */
  decide(questions, decision) {
    this.#changeDrafts(questions, ({ decision: before, note, reservation, reason = "" }) => {
      const draft = { decision, reservation };
      if (decision === "reject") return { ...draft, note: note || reason };
      return before === "reject" ? { ...draft, note: "", reason: note } : { ...draft, note, reason };
    });
  }

  /** Turns drafts into what `SignedHere` keeps. */
  markSigned(entries, sittings) {
    const drafts = { ...this.#drafts };
    for (const { id } of entries) delete drafts[id];
    this.signed.add(entries, sittings);
    this.#drafts = drafts;
  }

  get unsigned() {
    const drafts = this.#drafts;
    return this.questions.filter((question) => question.id in drafts && this.draft(question).decision);
  }

  /** The questions that they left open with a note. */
  get noted() {
    const drafts = this.#drafts;
    const hasNote = (question) => drafts[question.id]?.note.trim() && !this.draft(question).decision;
    return this.offeredGates.flatMap((gate) => this.questionsAt(gate)).filter(hasNote);
  }

  // Where a question stands for them

  /** The rejections on record that their approval would lift, or help to. */
  liftable({ standing }) {
    return standing.rejections.filter(({ may_lift }) => may_lift.some((name) => this.isMine({ name })));
  }

  /** Whether their approval is on record, and no rejection is left for them to lift. */
  #approvedOnRecord(question) {
    const hasApproved = question.standing.approvals.some(({ signer }) => this.isMine(signer));
    return hasApproved && this.liftable(question).length === 0;
  }

  signedDecision(question) {
    return this.signed.decisionOn(question) ?? (this.#approvedOnRecord(question) ? "approve" : null);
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

  needsReason(question) {
    const { decision, note } = this.draft(question);
    return decision === "reject" && !note.trim();
  }
}
