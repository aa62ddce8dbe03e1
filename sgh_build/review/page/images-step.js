// One final at a time: the picture, the questions about it, and the evidence.

const CHIP_SIGNS = { open: "", approve: "✓", reject: "✕" };
const CHIP_WORDS = { open: "not yet answered", approve: "approved", reject: "rejected" };

const CHIPS_EACH_WAY = 24;
const FAILS_A_CHECK = "This image fails an automatic check, and cannot be released as it is.";

let showsSettled = false;

/** Where the questions about one final stand: "open", "approve" or "reject". */
function progressOf(questions, answers) {
  const decisions = questions.map(
    (question) => answers.draft(question).decision ?? answers.signedDecision(question),
  );
  if (questions.some((question) => answers.isUnanswered(question))) return "open";
  return decisions.includes("reject") ? "reject" : "approve";
}

function chip(final, current, progress) {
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

/** The cautions that not every image has, and why it is shown if it is outside the sample. */
function ownCautions(final, questions) {
  const beside = new Set(questions.map(({ beside_sample }) => beside_sample).filter(Boolean));
  return [
    ...[...beside].map((why) => `${why} It is shown beside the random sample, and does not count toward it.`),
    ...final.cautions.filter((words) => !page.cautions.includes(words)),
  ];
}

/** Cautions that every image has are folded away after the first answer, so that its own stand out. */
function cautionsOf(final, questions, answers) {
  const [shared, own] = [page.cautions, ownCautions(final, questions)];
  const fold = collapsible(`${counted(shared.length, "caution")} for every image`, bullets(shared));
  fold.open = answers.unsigned.length === 0;
  return [own.map((words) => notice("caution", words)), shared.length > 0 && notice("caution", fold)];
}

function nothingWaiting(settled, nextStep) {
  const onward = shortcutButton("Continue", KEYS.next, () => navigate(nextStep), { class: "primary" });
  const heading = html("h1", {}, "No image is waiting for you");
  return { element: html("div", { class: "sheet" }, heading, settled, onward) };
}

/** Shows the finals with a question still to sign. After a swap, these are just the images that changed. */
function imagesStep(answers, place, nextStep) {
  const [bySlot, slot] = [answers.imageQuestions, Number(place)];
  const asked = page.finals.filter((final) => bySlot.has(final.slot));
  const isSettled = (final) => bySlot.get(final.slot).every((question) => answers.isSettled(question));
  const signed = new Set(asked.filter(isSettled));
  const finals = asked.filter((final) => showsSettled || !signed.has(final) || final.slot === slot);
  const settled = signed.size > 0 && settledNotice(signed.size);
  const final =
    finals.find((shown) => shown.slot === slot) ??
    finals.find((shown) => progressOf(bySlot.get(shown.slot), answers) === "open") ??
    finals[0];
  if (!final) return { slots: [], view: () => nothingWaiting(settled, nextStep) };
  return { slots: [final.slot], view: () => imageView(answers, final, finals, nextStep, settled) };
}

/** The heading over an image or a sheet. `lead` goes on with the scale, and `below` goes under the label. */
function deskHead(lead, label, tools, below) {
  const eyebrow = html("p", { class: "eyebrow" }, `${lead} ${page.um_per_px} µm/px, labelled`);
  return html("div", { class: "desk-head" }, html("div", {}, eyebrow, html("h1", {}, label), below), tools);
}

/** One of `finals`. After the last comes `nextStep`, and `below` goes under the heading. */
function imageView(answers, final, finals, nextStep, below) {
  const bySlot = answers.imageQuestions;
  const [own, place] = [bySlot.get(final.slot), finals.indexOf(final)];
  const [previous, next] = [-1, 1].map((by) => finals[place + by]);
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
    const answered = own.filter((question) => !answers.isUnanswered(question));
    setChildren(
      strip,
      finals
        .slice(Math.max(0, place - CHIPS_EACH_WAY), place + CHIPS_EACH_WAY + 1)
        .map((shown) => chip(shown, final, progressOf(bySlot.get(shown.slot), answers))),
    );
    setChildren(tally, `${answered.length} of ${own.length} answered`);
  }
  const stage = new Stage(final);
  const questions = questionList(own, answers, {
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
      deskHead(`Image ${final.slot} of ${page.slots}, at`, final.label, strip, below),
      stage.element,
      html(
        "aside",
        { "aria-label": "Questions" },
        fails && notice("bad", FAILS_A_CHECK),
        cautionsOf(final, own, answers),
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
