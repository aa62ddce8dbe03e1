// What one signer has signed in this browser, and what of it goes into the next file.
//
// Each entry has the question's `id` and `round`, the `decision`, `note` and `reservation`, the statement's
// `digest`, and the texts of the `statement`, its `annex` and its `signature`, which is by `publicKey`.

const questionsById = new Map(page.questions.map((question) => [question.id, question]));
const onRecord = new Set(page.on_record);

/** Whether an approval cannot count, since a rejection or a statement that it must follow came later. */
function isOvertaken({ decision, round }, question) {
  return decision === "approve" && (round ?? question.round) !== question.round;
}

class SignedHere {
  #store;
  #name;

  constructor(store, name) {
    this.#store = store;
    this.#name = name;
  }

  /** What their present key signed, oldest first, but for what was on record when this page was written. */
  get entries() {
    return this.#store.get("signed", []).filter(({ digest }) => !onRecord.has(digest));
  }

  add(entries) {
    this.#store.set("signed", [...this.entries, ...entries]);
  }

  #lastOn(question) {
    return this.entries.findLast(({ id }) => id === question.id);
  }

  wasOvertaken(question) {
    return isOvertaken(this.#lastOn(question) ?? {}, question);
  }

  /** Their last decision on a question, if it can still count. */
  decisionOn(question) {
    return this.wasOvertaken(question) ? null : this.#lastOn(question)?.decision;
  }

  /** The reservation of the answer that they last signed here. Undefined if they signed none. */
  reservationOn(question) {
    return this.#lastOn(question)?.reservation;
  }

  /** The gates whose answers they have asked to leave out. */
  get withdrawn() {
    return this.#store.get("withdrawn", []);
  }

  set withdrawn(gates) {
    this.#store.set("withdrawn", gates);
  }

  /** Every rejection, and the approvals that this page asks of them. An import would refuse any other. */
  get toSend() {
    const { entries, withdrawn } = this;
    const offered = gatesOfferedTo(this.#name).map(({ name }) => name);
    const isWanted = (entry) => {
      const question = questionsById.get(entry.id);
      if (withdrawn.includes(gateNameIn(entry))) return false;
      if (entry.decision === "reject") return true;
      return question && offered.includes(question.gate) && !isOvertaken(entry, question);
    };
    return withFollowed(entries.filter(isWanted), entries);
  }

  /** Their rejections that a page had on record or an earlier key signed, and what those follow. */
  get carried() {
    return this.#store.get("carried", []);
  }

  /** Adds to `carried` for good, so that a file restores them even if a later page no longer has them. */
  carry(entries) {
    const byText = new Map([...entries, ...this.carried].map((entry) => [entry.statement, entry]));
    if (entries.length > 0) this.#store.set("carried", [...byText.values()]);
  }

  /** The rejections of a question that they signed here, with any key, and that are not on record. */
  rejectionsOf(question) {
    return [...this.carried, ...this.entries].filter(
      ({ id, decision, digest }) => id === question.id && decision === "reject" && !onRecord.has(digest),
    );
  }

  /** Clears the entries when the key or name changes, and returns them to be signed again. */
  retire() {
    const { entries, toSend } = this;
    const rejections = toSend.filter(({ decision }) => decision === "reject");
    this.carry(withFollowed(rejections, entries));
    this.#store.set("signed", []);
    return entries;
  }
}
