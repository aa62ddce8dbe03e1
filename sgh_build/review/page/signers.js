// What the author's list says of a name or a key, as it stood when this page was written.

/** The list tells capitals apart, and people do not. */
function isSameName(one, other) {
  return one.toLowerCase() === other.toLowerCase();
}

/** Those that can sign, or else those that once could. */
function keysListedFor(name) {
  const own = page.keys.filter((key) => isSameName(key.name, name));
  const usable = own.filter((key) => !page.barred_keys[key.fingerprint]);
  return usable.length > 0 ? usable : own;
}

function hasUsableKey(name) {
  return keysListedFor(name).some((key) => !page.barred_keys[key.fingerprint]);
}

/** Someone whom the author has not listed yet may answer any. */
function gatesOfferedTo(name) {
  const keys = keysListedFor(name);
  return page.gates.filter((gate) => keys.length === 0 || keys.some((key) => key.gates.includes(gate.name)));
}

/** Resolves to why an import would refuse this key under this name, with its `owner` if that is why. */
async function objectionTo(key, name) {
  const { fingerprint } = await fingerprintOf(key.public_key);
  const barred = page.barred_keys[fingerprint];
  if (barred) return { why: `${barred}, and cannot sign.` };
  const owners = page.keys.filter((it) => it.fingerprint === fingerprint).map((it) => it.name);
  if (owners.length === 0 || owners.some((owner) => isSameName(owner, name))) return null;
  return { why: `is known to the author as the key of ${owners[0]}, not of ${name}.`, owner: owners[0] };
}
