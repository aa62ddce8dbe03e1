// A signer's key. Its private half is only ever stored under their passphrase.

const KEY_FORMAT = "sgh-build/private-key/1";
const MIN_PASSPHRASE = 12;
const PBKDF2_ROUNDS = 600_000;
const MAX_KEY_FILE_BYTES = 4096;

function newKeyPair() {
  return crypto.subtle.generateKey("Ed25519", true, ["sign", "verify"]);
}

function browserCanSign() {
  return Promise.resolve()
    .then(newKeyPair)
    .then(
      () => true,
      () => false,
    );
}

async function deriveWrappingKey(passphrase, salt) {
  // Keyboards differ in how they spell accents.
  const secret = await crypto.subtle.importKey("raw", utf8(passphrase.normalize()), "PBKDF2", false, [
    "deriveKey",
  ]);
  const stretching = { name: "PBKDF2", hash: "SHA-256", salt: fromBase64(salt), iterations: PBKDF2_ROUNDS };
  return crypto.subtle.deriveKey(stretching, secret, { name: "AES-GCM", length: 256 }, false, [
    "wrapKey",
    "unwrapKey",
  ]);
}

/** The parameters that encrypt a key. They authenticate its public half, so that cannot be exchanged. */
function cipherFor(key) {
  return { name: "AES-GCM", iv: fromBase64(key.nonce), additionalData: utf8(key.public_key) };
}

function randomBase64(length) {
  return toBase64(crypto.getRandomValues(new Uint8Array(length)));
}

async function makeKey(passphrase) {
  const pair = await newKeyPair();
  const key = {
    schema: KEY_FORMAT,
    warning: "This is your private signing key. Keep it, and send it to nobody.",
    public_key: await sshPublicKey(pair.publicKey),
    salt: randomBase64(16),
    nonce: randomBase64(12),
  };
  const wrappingKey = await deriveWrappingKey(passphrase, key.salt);
  return {
    ...key,
    locked: toBase64(await crypto.subtle.wrapKey("pkcs8", pair.privateKey, wrappingKey, cipherFor(key))),
  };
}

async function unlockKey(key, passphrase) {
  const wrappingKey = await deriveWrappingKey(passphrase, key.salt);
  return crypto.subtle
    .unwrapKey("pkcs8", fromBase64(key.locked), wrappingKey, cipherFor(key), "Ed25519", false, ["sign"])
    .catch(() => Promise.reject(new Error("That is not this key's passphrase. Nothing was signed.")));
}

async function readKeyFile(file) {
  try {
    const key = file.size <= MAX_KEY_FILE_BYTES && JSON.parse(await file.text());
    [key.salt, key.nonce, key.locked].forEach(fromBase64);
    if (key.schema === KEY_FORMAT && keyBlob(key.public_key)) return key;
  } catch {
    // Every way in which the file can be wrong gets the message below.
  }
  throw new Error("That is not a key file. Its name begins with PRIVATE-signing-key.");
}
