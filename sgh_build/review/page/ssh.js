// OpenSSH's public keys and signatures (PROTOCOL.sshsig) for Ed25519. WebCrypto does the cryptography.

const KEY_TYPE = "ssh-ed25519";
const SIGNATURE_MAGIC = "SSHSIG";
const SIGNATURE_VERSION = 1;
const CHECK_GROUPS = 8;

function utf8(text) {
  return new TextEncoder().encode(text);
}

function toBase64(bytes) {
  return btoa(String.fromCharCode(...new Uint8Array(bytes)));
}

function toHex(bytes) {
  return [...new Uint8Array(bytes)].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

function fromBase64(text) {
  const letters = atob(text);
  return new Uint8Array(letters.length).map((_, place) => letters.charCodeAt(place));
}

function joined(...pieces) {
  return Uint8Array.from(pieces.flatMap((piece) => [...piece]));
}

function uint32(number) {
  return [24, 16, 8, 0].map((shift) => (number >>> shift) & 0xff);
}

/** Encodes texts or bytes as SSH strings: each one's length, then its bytes. */
function sshStrings(...pieces) {
  const encoded = pieces.map((piece) => (typeof piece === "string" ? utf8(piece) : new Uint8Array(piece)));
  return joined(...encoded.flatMap((bytes) => [uint32(bytes.length), bytes]));
}

/** Resolves to a public key as a line of a `.pub` file. */
async function sshPublicKey(publicKey) {
  return `${KEY_TYPE} ${toBase64(sshStrings(KEY_TYPE, await crypto.subtle.exportKey("raw", publicKey)))}`;
}

function keyBlob(publicLine) {
  return fromBase64(publicLine.split(" ")[1]);
}

/** The fingerprint as `ssh-keygen -l` prints it, and digits from it that can be read out by phone. */
async function fingerprintOf(publicLine) {
  const digest = await crypto.subtle.digest("SHA-256", keyBlob(publicLine));
  const group = (_, index) => String(new DataView(digest).getUint32(4 * index) % 10000).padStart(4, "0");
  return {
    fingerprint: `SHA256:${toBase64(digest).replace(/=+$/, "")}`,
    checkNumber: Array.from({ length: CHECK_GROUPS }, group).join(" "),
  };
}

async function sha256(text) {
  return toHex(await crypto.subtle.digest("SHA-256", utf8(text)));
}

/** The text that `ssh-keygen -Y sign -n namespace` would write. */
async function sshSignature(privateKey, publicLine, namespace, text) {
  const scope = sshStrings(namespace, "", "sha512");
  const digest = await crypto.subtle.digest("SHA-512", utf8(text));
  const signed = await crypto.subtle.sign(
    "Ed25519",
    privateKey,
    joined(utf8(SIGNATURE_MAGIC), scope, sshStrings(digest)),
  );
  const blob = joined(
    utf8(SIGNATURE_MAGIC),
    uint32(SIGNATURE_VERSION),
    sshStrings(keyBlob(publicLine)),
    scope,
    sshStrings(sshStrings(KEY_TYPE, signed)),
  );
  const lines = toBase64(blob).match(/.{1,70}/g);
  return ["-----BEGIN SSH SIGNATURE-----", ...lines, "-----END SSH SIGNATURE-----", ""].join("\n");
}
