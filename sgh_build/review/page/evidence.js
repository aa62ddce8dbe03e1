// What is known about a final: its values, and the real places that come closest to it.

function valueRow(value) {
  const bounds = [...new Set(value.bounds.map(({ words }) => words))].join(" and ");
  return html(
    "div",
    { class: `value ${value.is_outside ? "outside" : ""}` },
    html(
      "div",
      {},
      html("b", {}, `${value.title}: ${value.shown}`),
      value.is_declared && html("span", { class: "tag caution" }, "only declared"),
      html("p", { class: "quiet" }, value.definition),
    ),
    html(
      "div",
      {},
      valuePlot(value),
      html("p", { class: "quiet verdict" }, value.verdict, bounds && ` The rule asks for ${bounds}.`),
    ),
  );
}

const OUTCOMES = {
  passed: ["good", "None found"],
  failed: ["bad", "Found"],
  allowed: ["caution", "Found, and allowed"],
  "not measurable": ["caution", "Not measurable"],
};

function checkRow({ looks_for, outcome, evidence, reason }) {
  const [tone, words] = OUTCOMES[outcome];
  return html(
    "div",
    { class: "check" },
    html("b", {}, looks_for),
    html(
      "div",
      {},
      html("span", { class: `tag ${tone}` }, words),
      evidence && html("p", { class: "quiet" }, `${evidence[0].toUpperCase()}${evidence.slice(1)}.`),
      reason && html("p", { class: "quiet" }, `The author's reason: ${reason}`),
    ),
  );
}

function likenessFigure(likeness, stage) {
  const [, , width, height] = likeness.box.map((pixels) => Math.round(pixels * page.um_per_px));
  return html(
    "div",
    { class: "likeness" },
    html(
      "figure",
      {},
      html("img", { src: likeness.picture, alt: "The synthetic place" }),
      html("img", { src: likeness.real_picture, alt: "The real place" }),
      html("figcaption", {}, html("span", {}, "Synthetic"), html("span", {}, `Real: ${likeness.reference}`)),
    ),
    html(
      "p",
      { class: "quiet" },
      html("span", { class: `tag ${likeness.fails ? "bad" : ""}` }, likeness.verdict),
      ` Score ${Number(likeness.score.toPrecision(3))}, ${width} × ${height} µm. `,
      linkButton("Show in the image", () => stage.showBox(likeness.box)),
    ),
  );
}

function screenSection(screen, final, stage) {
  return html(
    "div",
    { class: "screen" },
    html("h3", {}, `${titleOf(screen.name)} screen`),
    html("p", { class: "quiet" }, screen.purpose),
    html("p", {}, screen.summary),
    final.is_compared &&
      screen.left_out > 0 &&
      html("p", { class: "quiet" }, `No picture was sent for ${screen.left_out} of what it found.`),
    screen.covers &&
      collapsible(
        "What this screen can and cannot show",
        html("p", {}, `With no match: ${screen.covers}`),
        html("p", {}, `Its limits: ${screen.cannot_show}`),
      ),
    html(
      "div",
      { class: "likenesses" },
      screen.likenesses.map((likeness) => likenessFigure(likeness, stage)),
    ),
  );
}

function evidenceOf(final, stage) {
  const legend = [
    ["own", "◆", "this image"],
    ["real", "●", "a real field"],
    ["bound", "┆", "a bound of the rule"],
    ["bound", "›", "one that is off the scale"],
  ];
  return html(
    "div",
    { class: "evidence" },
    final.checks.length > 0 && titledCard("What programs looked for", final.checks.map(checkRow)),
    titledCard(
      "Its values, against real tissue",
      html(
        "p",
        { class: "quiet legend" },
        legend.map(([kind, sign, words]) => html("span", {}, html("i", { class: kind }, sign), words)),
      ),
      final.values.map(valueRow),
    ),
    titledCard(
      "The closest real tissue",
      html(
        "p",
        { class: "quiet" },
        "Programs searched the real fields for anything that this image took from them.",
      ),
      final.screens.map((screen) => screenSection(screen, final, stage)),
    ),
    html("section", { class: "card" }, collapsible("The full record of this image", bullets(final.record))),
  );
}
