// What outlives a reload. It stays in this browser, on this computer.

/** The values that `localStorage` refused. They last as long as the page is open. */
const unsaved = new Map();

function storageKey(path) {
  return JSON.stringify(["sgh-build", ...path]);
}

function readStored(path, otherwise) {
  const key = storageKey(path);
  try {
    return JSON.parse(unsaved.get(key) ?? localStorage.getItem(key)) ?? otherwise;
  } catch {
    return otherwise;
  }
}

function writeStored(path, value) {
  const key = storageKey(path);
  try {
    localStorage.setItem(key, JSON.stringify(value));
    unsaved.delete(key);
  } catch {
    unsaved.set(key, JSON.stringify(value));
    showError(
      "This browser will not keep your answers. Finish and save them before you close or reload the page.",
    );
  }
}

/** The values below one path. They are read each time, since the page may be open in two tabs. */
function storeAt(path) {
  return {
    get: (name, otherwise) => readStored([...path, name], otherwise),
    set: (name, value) => writeStored([...path, name], value),
  };
}
