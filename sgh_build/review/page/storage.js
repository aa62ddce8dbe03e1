// What outlives a reload. It stays in this browser, on this computer.

/** Holds what the browser would not, for as long as the page is open. */
const unsaved = new Map();

function storageKey(path) {
  return JSON.stringify(["sgh-build", ...path]);
}

function recall(path, otherwise) {
  const key = storageKey(path);
  try {
    return JSON.parse(unsaved.get(key) ?? localStorage.getItem(key)) ?? otherwise;
  } catch {
    return otherwise;
  }
}

function remember(path, value) {
  const key = storageKey(path);
  try {
    localStorage.setItem(key, JSON.stringify(value));
    unsaved.delete(key);
  } catch {
    unsaved.set(key, JSON.stringify(value));
    showTrouble(
      "This browser will not keep your answers. Finish and save them before you close or reload the page.",
    );
  }
}

/** The values below one path. They are read each time, since the page may be open in two tabs. */
function storeAt(path) {
  return {
    get: (name, otherwise) => recall([...path, name], otherwise),
    set: (name, value) => remember([...path, name], value),
  };
}
