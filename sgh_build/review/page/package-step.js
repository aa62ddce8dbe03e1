// Every file that will ship, and the questions about them.

const TEXT_LINES_SHOWN = 300;

function shippedImage(name, slot, onerror) {
  const final = finalsBySlot.get(slot);
  return html(
    "a",
    { href: final.picture, target: "_blank" },
    html("img", { src: final.thumbnail, alt: `Image ${slot}`, onerror }),
    html("b", {}, `Image in slot ${slot}`),
    html("span", { class: "quiet" }, final.label),
    html("span", { class: "quiet" }, name),
  );
}

function shippedText([name, text]) {
  const lines = text.trimEnd().split("\n");
  const isCut = lines.length > TEXT_LINES_SHOWN;
  const shown = html("pre", { tabindex: 0 }, isCut ? lines.slice(0, TEXT_LINES_SHOWN).join("\n") : text);
  const showAll = ({ target }) => {
    setChildren(shown, text);
    target.remove();
  };
  const file = collapsible(
    name,
    shown,
    isCut && linkButton(`Show all ${counted(lines.length, "line")}`, showAll),
  );
  file.open = /\.(txt|csv)$/.test(name) && !name.endsWith("card.csv");
  return file;
}

function shippedCard(path) {
  return [
    html("h2", {}, "The card"),
    html(
      "p",
      {},
      "The recipient reads this first. ",
      html("a", { href: path, target: "_blank" }, "Open it in a tab of its own."),
    ),
    html("iframe", { src: path, title: "The card", sandbox: "" }),
  ];
}

function packageStep(answers) {
  const { images, files, card, texts, record } = page.package;
  const heading = html("h1", {}, "The package");
  const questions = answers.questions.filter((question) => question.standing.slot === null);
  const list = questionList(questions, answers, {
    onchange() {},
    restoreFocus: () => heading.focus({ preventScroll: true }),
  });
  function refuse() {
    list.disabled = true;
    showError(PICTURE_MISSING);
  }
  const shown = Object.keys(images).length;
  const unshown = files - shown - Object.keys(texts).length;
  return html(
    "div",
    { class: "sheet" },
    heading,
    html(
      "p",
      { class: "lead" },
      `These ${counted(files, "file")} will be released, and nothing else.`,
      shown > 0 && " Click an image to open it in full.",
    ),
    unshown > 0 &&
      notice(
        "plain",
        `This page leaves out ${counted(unshown, "image file")}. Your signature covers them too.`,
        " Other questions are asked about the images themselves.",
      ),
    html(
      "div",
      { class: "shipped" },
      Object.entries(images)
        .sort(([, one], [, other]) => one - other)
        .map(([name, slot]) => shippedImage(name, slot, refuse)),
    ),
    card && shippedCard(card),
    Object.entries(texts).map(shippedText),
    record.length > 0 && [html("h2", {}, "Signed so far"), bullets(record)],
    list,
    shortcutButton("Continue", KEYS.next, () => navigate("sign"), { class: "primary" }),
  );
}
