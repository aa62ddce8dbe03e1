// The steps of a review. The address says which one is open, so a reload and the Back button keep the place.

const STEP_TITLES = { start: "Start", images: "Images", package: "Package", sign: "Sign" };

let openView;

function currentAnswers() {
  const name = recall([page.project, "signer"], null);
  return name && new Answers(name);
}

function stepsFor(answers) {
  const asksAbout = (what) => answers.gates.some((gate) => gate.signed_for === what);
  if (!answers) return ["start"];
  return ["start", asksAbout("image") && "images", asksAbout("package") && "package", "sign"].filter(Boolean);
}

function begin(name, gates) {
  remember([page.project, "signer"], name);
  currentAnswers().chooseGates(gates);
  go(stepsFor(currentAnswers())[1]);
}

function go(place) {
  history.pushState(null, "", `#${place}`);
  showStep();
}

function showStep() {
  const answers = currentAnswers();
  const steps = stepsFor(answers);
  const [asked, slot] = location.hash.slice(1).split("/");
  const step = steps.includes(asked) ? asked : "start";
  const views = {
    start: () => ({ element: startStep(answers, begin) }),
    images: () => imagesStep(answers, Number(slot), steps[steps.indexOf(step) + 1]),
    package: () => ({ element: packageStep(answers) }),
    sign: () => ({ element: signStep(answers) }),
  };
  const link = (name) =>
    html("a", { href: `#${name}`, "aria-current": name === step && "step" }, STEP_TITLES[name]);
  put(
    document.getElementById("steps"),
    answers && [html("span", { class: "quiet" }, answers.name), steps.map(link)],
  );
  openView?.close?.();
  openView = views[step]();
  showMain(openView.element);
  openView.start?.();
}

window.addEventListener("hashchange", showStep);
showStep();
if (!(await browserCanSign())) {
  showTrouble(
    "This browser is too old to sign. Open the page in a current Chrome, Edge, Firefox or Safari before you begin.",
  );
}
