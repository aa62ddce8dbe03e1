// What the author's list says of a name or a key, as it stood when this page was written.

const WHY_BARRED = { revoked: "was cancelled by the author", expired: "has expired" };

/** Capitals are ignored, since people type their names either way. */
function isSameName(one, other) {
  return one.toLowerCase() === other.toLowerCase();
}

/** The listed signer of a name, or undefined for someone whom the author has not listed yet. */
function personNamed(name) {
  return (
    page.people.find((person) => person.name === name) ??
    page.people.find((person) => isSameName(person.name, name))
  );
}

function hasValidKey(name) {
  return !!personNamed(name)?.keys.some((key) => key.state === "valid");
}

/** The gates that someone is listed for. If they are not listed yet, all that the manifest has. */
function gatesOfferedTo(name) {
  const person = personNamed(name);
  return page.gates.filter((gate) => (person ? person.gates.includes(gate.name) : !gate.dropped));
}

/** Whether one person must not approve both gates. */
function needOtherPeople(one, other) {
  return one.different_from.includes(other.name) || other.different_from.includes(one.name);
}

/** Resolves to the names that a key is listed for, and to why it cannot sign under any, if it cannot. */
async function keyStatus(key) {
  const { fingerprint } = await fingerprintOf(key.public_key);
  const listed = (person) => person.keys.find((listedKey) => listedKey.fingerprint === fingerprint);
  const owners = page.people.filter(listed);
  const state = page.revoked.includes(fingerprint) ? "revoked" : owners.map(listed)[0]?.state;
  return { owners: owners.map(({ name }) => name), barred: WHY_BARRED[state] };
}

/** Resolves to why an import would refuse this key under this name, with its `owner` if that is why. */
async function objectionTo(key, name) {
  const { owners, barred } = await keyStatus(key);
  if (barred) return { why: `${barred}, and cannot sign.` };
  if (owners.length === 0 || owners.some((owner) => isSameName(owner, name))) return null;
  return { why: `is known to the author as the key of ${owners[0]}, not of ${name}.`, owner: owners[0] };
}
