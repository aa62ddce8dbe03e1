// What one signer has signed in this browser, and what of it goes into the next file.
//
// Each entry has the question's `id` and `round`, the `decision` and `note`, the statement's `digest`, and
// the texts of the `statement`, its `annex` and its `signature`, which is by `publicKey`.

const questionsById = new Map(page.questions.map((question) => [question.id, question]));
const onRecord = new Set(page.on_record);

/** An approval from before a rejection arrived, or of the release before a late statement, cannot count. */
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

  /** By their present key, oldest first, and not on record when this page was written. */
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

  /** They are kept for good, so that a file restores them even if a later page no longer knows of them. */
  carry(entries) {
    const byText = new Map([...entries, ...this.carried].map((entry) => [entry.statement, entry]));
    if (entries.length > 0) this.#store.set("carried", [...byText.values()]);
  }

  /** Those that they signed here on a question, with any key, and that this page does not have on record. */
  rejectionsOf(question) {
    return [...this.carried, ...this.entries].filter(
      ({ id, decision, digest }) => id === question.id && decision === "reject" && !onRecord.has(digest),
    );
  }

  /** For a change of key or name. Returns the entries, which have to be signed again. */
  retire() {
    const { entries, toSend } = this;
    const rejections = toSend.filter(({ decision }) => decision === "reject");
    this.carry(withFollowed(rejections, entries));
    this.#store.set("signed", []);
    return entries;
  }
}
