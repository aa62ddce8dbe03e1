// What one signer has signed in this browser, and what of it goes into the next file.
//
// Each entry has the question's `id` and `round`, the `decision`, `note` and `reservation`, the statement's
// `digest`, and the texts of the `statement`, its `annex` and its `signature`, which is by `publicKey`.
// An answer about an image has no signature of its own: `sitting` is the digest of the text that covers it.

const questionsById = new Map(page.questions.map((question) => [question.id, question]));
const NO_ENTRIES = [];
const onRecord = new Set(page.on_record);

/** Whether an approval cannot count, since a rejection or a statement that it must follow came later. */
function isOvertaken({ decision, round }, question) {
  return decision === "approve" && (round ?? question.round) !== question.round;
}

/** Sittings as an answer file holds them, without repeats. */
function onceEach(sittings) {
  return [...new Map(sittings.map(({ sitting, signature }) => [sitting, { sitting, signature }])).values()];
}

class SignedHere {
  #store;
  #name;
  #indexed;

  constructor(store, name) {
    this.#store = store;
    this.#name = name;
  }

  /** What their present key signed, oldest first, but for what was on record when this page was written. */
  get entries() {
    return this.#index.entries;
  }

  /** It is worked out once for each stored list, since every question asks for its last entry. */
  get #index() {
    const stored = this.#store.get("signed", NO_ENTRIES);
    if (this.#indexed?.stored !== stored) {
      const entries = stored.filter(({ digest }) => !onRecord.has(digest));
      this.#indexed = { stored, entries, byId: Map.groupBy(entries, ({ id }) => id) };
    }
    return this.#indexed;
  }

  /** The sittings that cover any of `entries`. */
  sittingsOf(entries) {
    const needed = new Set(entries.map(({ sitting }) => sitting));
    return this.#store.get("sittings", []).filter(({ digest }) => needed.has(digest));
  }

  add(added, sittings) {
    const entries = [...this.entries, ...added];
    this.#store.set("sittings", [...this.sittingsOf([...entries, ...this.carried]), ...sittings]);
    this.#store.set("signed", entries);
  }

  /** Their entries on a question, oldest first. */
  on(question) {
    return this.#index.byId.get(question.id) ?? [];
  }

  #lastOn(question) {
    return this.on(question).at(-1);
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
  carry(entries, sittings = []) {
    const byText = new Map([...entries, ...this.carried].map((entry) => [entry.statement, entry]));
    if (entries.length > 0) this.#store.set("carried", [...byText.values()]);
    if (sittings.length > 0)
      this.#store.set("carried sittings", onceEach([...sittings, ...this.#carriedSittings]));
  }

  get #carriedSittings() {
    return this.#store.get("carried sittings", []);
  }

  /** The sittings that a file with these entries needs, with those for what it carries. */
  sittingsFor(entries) {
    return onceEach([...this.sittingsOf([...entries, ...this.carried]), ...this.#carriedSittings]);
  }

  /** The rejections of a question that they signed here, with any key, and that are not on record. */
  rejectionsOf(question) {
    return [...this.carried, ...this.on(question)].filter(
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
