// The blind test. The page is never told the answers, so it cannot give them away.

const BLIND_ANSWERS_FORMAT = "sgh-build/blind-answers/1";
const ORIGINS = [
  ["real", "Real", "r"],
  ["synthetic", "Synthetic", "s"],
];
const DIGIT_KEYS = 9;

let openPane;

function reader() {
  return readStored(["blind", page.test, "reader"], null);
}

function guesses() {
  return readStored(
    ["blind", page.test, "guesses", reader()],
    page.pictures.map(() => ({ origin: null, category: null })),
  );
}

function isComplete({ origin, category }) {
  return origin !== null && category !== null;
}

function show(content) {
  openPane?.close();
  openPane = null;
  showMain(content);
}

/** The place of the first field that is not answered, or of the end. */
function firstOpen() {
  const index = guesses().findIndex((guess) => !isComplete(guess));
  return index < 0 ? page.pictures.length : index;
}

function goTo(index) {
  navigate(`field/${index + 1}`);
}

/** Shows the field that the address names, but none beyond the first unanswered one. */
function showPlace() {
  const number = Number.parseInt(currentPlace()[1]);
  if (!reader() || !(number >= 1)) return showIntroduction();
  const index = Math.min(number - 1, firstOpen());
  return index < page.pictures.length ? showCrop(index) : showEnd();
}

function showIntroduction() {
  function begin(values) {
    writeStored(["blind", page.test, "reader"], values.get("name"));
    goTo(firstOpen());
  }
  show(
    html(
      "div",
      { class: "sheet" },
      html("h1", {}, "Real or synthetic?"),
      html(
        "p",
        { class: "lead" },
        `You will see ${counted(page.pictures.length, "field")} at ${page.um_per_px} µm/px, in random order. Some are real tissue, and some were made by software.`,
      ),
      html(
        "p",
        {},
        "For each, say which it is and what it shows. Guess if you are unsure. This tests the images, not you, and nothing here is signed.",
      ),
      notice(
        "caution",
        "If you were also sent a review of these images, take this test before you open that.",
      ),
      form(begin, nameField(reader()), submitButton("Begin")),
    ),
  );
}

/** `options` holds a value, a label and a key for each button. */
function pickOne(index, topic, question, options, onchange) {
  const refresh = () =>
    buttons.forEach((button, place) => setPressed(button, options[place][0] === guesses()[index][topic]));
  const buttons = options.map(([value, label, key]) =>
    shortcutButton(label, key, () => {
      writeStored(
        ["blind", page.test, "guesses", reader()],
        guesses().with(index, { ...guesses()[index], [topic]: value }),
      );
      refresh();
      onchange();
    }),
  );
  refresh();
  return html(
    "section",
    { class: "card", role: "group", "aria-label": question },
    html("h2", {}, question),
    html("div", { class: "options" }, buttons),
  );
}

async function showCrop(index) {
  const isLast = index === page.pictures.length - 1;
  const pane = new Pane(null);
  const onward = shortcutButton(isLast ? "Finish" : "Next field", KEYS.next, () => goTo(index + 1), {
    class: "primary",
  });
  const refresh = () => (onward.disabled = !isComplete(guesses()[index]));
  const categories = page.categories.map((label, place) => [
    place,
    label[0].toUpperCase() + label.slice(1),
    place < DIGIT_KEYS ? String(place + 1) : null,
  ]);
  const questions = html(
    "fieldset",
    { class: "questions", disabled: true },
    pickOne(index, "origin", "Is it real or synthetic?", ORIGINS, refresh),
    pickOne(index, "category", "What does it show?", categories, refresh),
  );
  refresh();
  show(
    html(
      "div",
      { class: "desk blind" },
      html(
        "div",
        { class: "desk-head" },
        html("h1", {}, `Field ${index + 1} of ${page.pictures.length}`),
        html(
          "div",
          { class: "tools" },
          shortcutButton("Back", KEYS.back, () => goTo(index - 1), { disabled: index === 0 }),
          onward,
        ),
      ),
      html(
        "div",
        { class: "stage" },
        html("div", { class: "panes single" }, pane.element),
        html("div", { class: "tools" }, pane.zoomButtons()),
      ),
      html("aside", { "aria-label": "Questions" }, questions),
    ),
  );
  openPane = pane;
  pane.start("The field");
  pane.focus();
  questions.disabled = !(await pane.open(page.pictures[index]));
}

function showEnd() {
  const news = html("div", { class: "notice good", role: "status", hidden: true });
  function save() {
    const name = download(`blind answers ${reader()}`, {
      schema: BLIND_ANSWERS_FORMAT,
      test: page.test,
      reader: reader(),
      guesses: guesses(),
    });
    setChildren(news, `The file ${name} is in your Downloads. Attach it to an e-mail to the author.`).hidden =
      false;
  }
  show(
    html(
      "div",
      { class: "sheet" },
      html("h1", {}, "Thank you. One step is left"),
      html(
        "p",
        { class: "lead" },
        "Save your answers and send the file to the author, who holds the key and can tell you the result.",
      ),
      html(
        "div",
        { class: "tools" },
        shortcutButton("Back", KEYS.back, () => goTo(page.pictures.length - 1)),
        shortcutButton("Save my answers", null, save, { class: "primary" }),
      ),
      news,
    ),
  );
}

followAddress(showPlace);
