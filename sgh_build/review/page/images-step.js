// One final at a time: the picture, the questions about it, and the evidence.

const CHIP_SIGNS = { open: "", approve: "✓", reject: "✕" };
const CHIP_WORDS = { open: "not yet answered", approve: "approved", reject: "rejected" };

let showsSettled = false;

function questionsAbout(final, answers) {
  return answers.questions.filter((question) => question.standing.slot === final.slot);
}

/** The finals with a question still to sign. After a swap, these are just the images that changed. */
function waitingFinals(answers) {
  return page.finals.filter((final) =>
    questionsAbout(final, answers).some((question) => !answers.isSettled(question)),
  );
}

function progressOf(final, answers) {
  const questions = questionsAbout(final, answers);
  const decisions = questions.map(
    (question) => answers.draft(question).decision ?? answers.signedDecision(question),
  );
  if (questions.some((question) => answers.isUnanswered(question))) return "open";
  return decisions.includes("reject") ? "reject" : "approve";
}

function chip(final, current, answers) {
  const progress = progressOf(final, answers);
  return html(
    "a",
    {
      class: `chip ${progress}`,
      href: `#images/${final.slot}`,
      "aria-current": final === current && "true",
      "aria-label": `Image ${final.slot}, ${CHIP_WORDS[progress]}`,
    },
    html("img", { src: final.thumbnail, alt: "" }),
    html("span", {}, `${final.slot} ${CHIP_SIGNS[progress]}`),
  );
}

function settledNotice(settled) {
  function flip() {
    showsSettled = !showsSettled;
    navigate("images");
  }
  const words = `${counted(settled, "image")} ${settled === 1 ? "is" : "are"} already signed and unchanged. `;
  return html(
    "p",
    { class: "quiet" },
    words,
    linkButton(showsSettled ? "Leave them out" : "Show them too", flip),
  );
}

/** Cautions that every image has are folded away after the first answer, so that its own stand out. */
function cautionsOf(final, answers) {
  const others = page.finals.filter((other) => other !== final && other.cautions);
  const isShared = (words) => others.length > 0 && others.every(({ cautions }) => cautions.includes(words));
  const [shared, own] = [true, false].map((kind) =>
    final.cautions.filter((words) => isShared(words) === kind),
  );
  const fold = collapsible(`${counted(shared.length, "caution")} for every image`, bullets(shared));
  fold.open = answers.unsigned.length === 0;
  return [own.map((words) => notice("caution", words)), shared.length > 0 && notice("caution", fold)];
}

function imagesStep(answers, slot, nextStep) {
  const waiting = waitingFinals(answers);
  const asked = page.finals.filter((final) => questionsAbout(final, answers).length > 0);
  const finals = asked.filter((final) => showsSettled || waiting.includes(final) || final.slot === slot);
  const settled = waiting.length < asked.length && settledNotice(asked.length - waiting.length);
  const final =
    finals.find((shown) => shown.slot === slot) ??
    finals.find((shown) => progressOf(shown, answers) === "open") ??
    finals[0];
  if (!final) {
    const onward = shortcutButton("Continue", KEYS.next, () => navigate(nextStep), { class: "primary" });
    return {
      element: html(
        "div",
        { class: "sheet" },
        html("h1", {}, "No image is waiting for you"),
        settled,
        onward,
      ),
    };
  }

  const [previous, next] = [-1, 1].map((by) => finals[finals.indexOf(final) + by]);
  const back = shortcutButton("Back", KEYS.back, () => navigate(`images/${previous.slot}`), {
    disabled: !previous,
  });
  const onward = shortcutButton(
    next ? "Next image" : "Continue",
    KEYS.next,
    () => navigate(next ? `images/${next.slot}` : nextStep),
    {
      class: "primary",
    },
  );
  const strip = html("nav", { class: "strip", "aria-label": "Images" });
  const tally = html("span", { role: "status" });
  function drawProgress() {
    const own = questionsAbout(final, answers);
    const answered = own.filter((question) => !answers.isUnanswered(question));
    setChildren(
      strip,
      finals.map((shown) => chip(shown, final, answers)),
    );
    setChildren(tally, `${answered.length} of ${own.length} answered`);
  }
  const stage = new Stage(final);
  const questions = questionList(questionsAbout(final, answers), answers, {
    onchange: drawProgress,
    restoreFocus: () => stage.main.focus(),
  });
  const fails = final.checks.some(({ outcome }) => outcome === "failed");
  // Nobody can answer for a picture that they have not been shown.
  questions.disabled = true;
  drawProgress();
  return {
    element: html(
      "div",
      { class: "desk" },
      html(
        "div",
        { class: "desk-head" },
        html(
          "div",
          {},
          html(
            "p",
            { class: "eyebrow" },
            `Image ${final.slot} of ${page.slots}, at ${page.um_per_px} µm/px, labelled`,
          ),
          html("h1", {}, final.label),
          settled,
        ),
        strip,
      ),
      stage.element,
      html(
        "aside",
        { "aria-label": "Questions" },
        fails && notice("bad", "This image fails an automatic check, and cannot be released as it is."),
        cautionsOf(final, answers),
        questions,
        html("div", { class: "tally" }, tally, back, onward),
      ),
      evidenceOf(final, stage),
    ),
    async start() {
      history.replaceState(null, "", `#images/${final.slot}`);
      strip.querySelector("[aria-current]").scrollIntoView({ block: "nearest", inline: "center" });
      questions.querySelector(".question + .current")?.scrollIntoView({ block: "nearest" });
      questions.disabled = !(await stage.start());
    },
    close: () => stage.close(),
  };
}
