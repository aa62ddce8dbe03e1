// The parts of the page's data that are compressed, and unpacked only when they are needed.
//
// Unpacking adds its details to each final and question, and replaces `page.package` with its content.

const finalsBySlot = new Map(page.finals.map((final) => [final.slot, final]));
const questionsBySlot = Map.groupBy(page.questions, ({ standing }) => standing.slot);

function unpacked(text) {
  const stream = new Blob([fromBase64(text)]).stream();
  return new Response(stream.pipeThrough(new DecompressionStream("gzip"))).json();
}

function addDetails(slot, byGate) {
  for (const question of questionsBySlot.get(slot)) Object.assign(question, byGate[question.gate]);
}

async function unpackPackage() {
  page.package = await unpacked(page.package);
  addDetails(null, page.package.questions);
}

async function unpackFinals(pack) {
  for (const [slot, details] of Object.entries((await unpacked(page.packs[pack])).finals)) {
    Object.assign(finalsBySlot.get(Number(slot)), details);
    addDetails(Number(slot), details.questions);
  }
}

/** A null slot stands for the package. */
function hasDetails(slot) {
  return slot === null ? !!page.package.questions : !!finalsBySlot.get(slot).questions;
}

const unpacking = new Map();

/** Resolves once these slots have their details. */
function loadDetails(slots) {
  const packs = new Set(slots.map((slot) => (slot === null ? null : page.pack_of[slot])));
  for (const pack of packs) {
    if (!unpacking.has(pack)) unpacking.set(pack, pack === null ? unpackPackage() : unpackFinals(pack));
  }
  return Promise.all([...packs].map((pack) => unpacking.get(pack)));
}
