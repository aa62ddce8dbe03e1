// The steps of a review. The address says which one is open, so a reload and the Back button keep the place.

const STEP_TITLES = { start: "Start", draw: "Draw", images: "Images", package: "Package", sign: "Sign" };
const SMALL_REVIEW = 50;

let openView;
/** The answers of whoever is at the page. Null until they have said who they are. */
let currentAnswers = null;

/** `correcting` holds the same person's answers under a wrong name, and `key` is a key file's content. */
async function signIn(name, { correcting, key } = {}) {
  const answers = new Answers(name);
  if (correcting) await answers.takeOver(correcting);
  if (key) answers.useKey(key);
  await answers.open();
  writeStored([page.project, "signer"], name);
  currentAnswers = answers;
}

function stepsFor(answers) {
  const asksAbout = (what) => answers.gates.some((gate) => gate.signed_for === what);
  if (!answers) return ["start"];
  if (page.draws.length > 0) return ["start", "draw"];
  return ["start", asksAbout("image") && "images", asksAbout("package") && "package", "sign"].filter(Boolean);
}

async function begin(name, gates, correcting) {
  await signIn(name, { correcting });
  currentAnswers.chooseGates(gates);
  navigate(stepsFor(currentAnswers)[1]);
}

async function showStep() {
  const answers = currentAnswers;
  const steps = stepsFor(answers);
  const [asked, place] = currentPlace();
  const step = steps.includes(asked) ? asked : "start";
  const plain = (slots, element) => ({ slots, view: () => ({ element: element() }) });
  // Each step gives the slots whose details it needs, and a function that then makes its view.
  const { slots, view } = {
    start: () => plain([], () => startStep(answers, begin)),
    draw: () => plain([], () => drawStep(answers)),
    images: () => (page.sheets ? sheetStep : imagesStep)(answers, place, steps[steps.indexOf(step) + 1]),
    package: () => plain([null], () => packageStep(answers)),
    sign: () => plain([], () => signStep(answers)),
  }[step]();
  openView?.close?.();
  openView = null;
  if (!slots.every(hasDetails)) {
    showMain(html("div", { class: "sheet" }, html("h1", {}, "Opening…")));
    await loadDetails(slots);
    return showStep();
  }
  const link = (name) =>
    html("a", { href: `#${name}`, "aria-current": name === step && "step" }, STEP_TITLES[name]);
  setChildren(
    document.getElementById("steps"),
    answers && [html("span", { class: "quiet" }, answers.name), steps.map(link)],
  );
  openView = view();
  showMain(openView.element);
  openView.start?.();
}

const canSign = await browserCanSign();
const lastSigner = readStored([page.project, "signer"], null);
if (canSign && lastSigner) await signIn(lastSigner);
// A small review is unpacked at once, so that no step of it has to wait.
if (canSign && page.slots <= SMALL_REVIEW) await loadDetails([...questionsBySlot.keys()]);
followAddress(showStep);
if (!canSign) {
  showError(
    "This browser is too old to sign. Open the page in a current Chrome, Edge, Firefox or Safari before you begin.",
  );
}
