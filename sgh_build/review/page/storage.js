// What outlives a reload. It stays in this browser, on this computer.
//
// `localStorage` holds about 5 MB for all pages together. So a large value, such as a data set's answers,
// moves to IndexedDB for good. That is read once as the page opens, and again when another tab writes to it.

const LARGE_CHARACTERS = 100_000;
const DATABASE = "sgh-build";
const TABLE = "values";
/** Setting this key tells other tabs that the database has changed. */
const CHANGED = storageKey(["changed"]);

const largeValues = new Map();
/** What `localStorage` gave during the present task, which may ask once for each of 20,000 questions. */
const justRead = new Map();

function storageKey(path) {
  return JSON.stringify(["sgh-build", ...path]);
}

function resultOf(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = request.oncomplete = () => resolve(request.result);
    request.onerror = request.onabort = () => reject(request.error);
  });
}

async function openDatabase() {
  const request = indexedDB.open(DATABASE);
  request.onupgradeneeded = () => request.result.createObjectStore(TABLE, { keyPath: "key" });
  return resultOf(request);
}

const database = openDatabase();

async function readLargeValues() {
  const rows = await resultOf((await database).transaction(TABLE).objectStore(TABLE).getAll());
  for (const { key, text } of rows) largeValues.set(key, JSON.parse(text));
}

async function writeLargeValue(key, text) {
  const transaction = (await database).transaction(TABLE, "readwrite");
  transaction.objectStore(TABLE).put({ key, text });
  transaction.commit();
  await resultOf(transaction);
  localStorage.removeItem(key);
  localStorage.setItem(CHANGED, Math.random());
}

function readSmallValue(key) {
  try {
    return JSON.parse(localStorage.getItem(key));
  } catch {
    return null;
  }
}

/** The value is shared with other callers, so it must not be changed. */
function readStored(path, otherwise) {
  const key = storageKey(path);
  if (largeValues.has(key)) return largeValues.get(key) ?? otherwise;
  if (justRead.size === 0) queueMicrotask(() => justRead.clear());
  if (!justRead.has(key)) justRead.set(key, readSmallValue(key));
  return justRead.get(key) ?? otherwise;
}

function writeStored(path, value) {
  const [key, text] = [storageKey(path), JSON.stringify(value)];
  justRead.delete(key);
  try {
    if (!largeValues.has(key) && text.length < LARGE_CHARACTERS) return localStorage.setItem(key, text);
  } catch {
    // It is full or switched off. The value then lasts at least as long as the page is open.
  }
  largeValues.set(key, value);
  writeLargeValue(key, text).catch(() =>
    showError(
      "This browser will not keep your answers. Finish and save them before you close or reload the page.",
    ),
  );
}

/** The values below one path. They are read each time, since the page may be open in two tabs. */
function storeAt(path) {
  return {
    get: (name, otherwise) => readStored([...path, name], otherwise),
    set: (name, value) => writeStored([...path, name], value),
  };
}

window.addEventListener("storage", ({ key }) => key === CHANGED && readLargeValues());
// A browser without the database has nothing in it to read. The signer is told when a write fails.
await readLargeValues().catch(() => {});
