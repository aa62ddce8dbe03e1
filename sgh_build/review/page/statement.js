// The bytes that are signed. `gates.offers.fill_template` writes the same ones for `sgh-build sign`.

const SITTING_FORMAT = "sgh-build/sitting/1";
const SALT_BYTES = 32;

function sortedOnce(digests) {
  return [...new Set(digests)].sort();
}

/** Resolves to the texts of a statement, and of the annex that holds all that is private. */
async function fillTemplate(template, { decision, note, reservation, signer, time, after, lifts }) {
  const annex = asJson({
    ...template.annex,
    salt: toHex(crypto.getRandomValues(new Uint8Array(SALT_BYTES))),
    note,
    after: sortedOnce([...template.annex.after, ...after]),
    lifts: sortedOnce(lifts),
  });
  const statement = asJson({
    ...template.statement,
    predicate: {
      ...template.statement.predicate,
      decision,
      reservation,
      signer,
      signed_at: time.toISOString().replace(/\.\d+/, ""),
      annex: await sha256(annex),
    },
  });
  return { statement, annex };
}

/** The text whose one signature covers several statements, which all follow those in `after`. */
function sittingOn(entries, after) {
  const statements = sortedOnce(entries.map(({ digest }) => digest));
  return asJson({ schema: SITTING_FORMAT, statements, after: sortedOnce(after) });
}

function gateNameIn({ gate, statement }) {
  return gate ?? JSON.parse(statement).predicate.asked.gate;
}

/** The digests of the statements that one follows. The first version has no annex. */
function followedBy({ statement, annex }) {
  return annex ? JSON.parse(annex).after : JSON.parse(statement).predicate.after;
}

/** `wanted` and whatever they follow, among `all` and in its order. An import needs each after those. */
function withFollowed(wanted, all) {
  const needed = new Set(wanted.map(({ digest }) => digest));
  for (const entry of all.toReversed()) {
    if (needed.has(entry.digest)) followedBy(entry).forEach((digest) => needed.add(digest));
  }
  return all.filter(({ digest }) => needed.has(digest));
}

/** A statement's texts, as an answer file holds them. */
function fileEntry({ statement, annex = null, signature = null }) {
  return { statement, annex, signature };
}
