// One value on a line, among those of real fields and the bounds of the rule.

const PLOT_MARGIN_PERCENT = 4;

/** An arrowhead at the end of the line. The words under the plot give the bound. */
function offTheScale(isAbove) {
  const head = svg("path", { class: "beyond", d: isAbove ? "M0 -6 6 0 0 6" : "M0 -6 -6 0 0 6" });
  return svg("svg", { x: isAbove ? "100%" : 0, y: 16 }, head);
}

function valuePlot({ title, value, real, bounds, verdict }) {
  const values = [value, ...real].filter((number) => number !== null);
  const [least, most] = [Math.min(...values), Math.max(...values)];
  // A bound that is further from the values than they spread would squeeze them together.
  const isNear = (bound) => !(most > least) || (2 * least - most <= bound && bound <= 2 * most - least);
  const limits = bounds.map((bound) => bound.value);
  const numbers = [...values, ...limits.filter(isNear)];
  const [low, high] = [Math.min(...numbers), Math.max(...numbers)];
  const share = (number) => (high > low ? (number - low) / (high - low) : 0.5);
  const percent = (number) => PLOT_MARGIN_PERCENT + share(number) * (100 - 2 * PLOT_MARGIN_PERCENT);
  const at = (number) => `${percent(number)}%`;
  return svg(
    "svg",
    { class: "plot", role: "img", "aria-label": `${title}: ${verdict}` },
    svg("line", { class: "axis", x1: 0, x2: "100%", y1: 16, y2: 16 }),
    real.length > 0 &&
      svg("rect", {
        class: "range",
        x: at(real[0]),
        width: `${percent(real.at(-1)) - percent(real[0])}%`,
        y: 8,
        height: 16,
      }),
    real.map((number) => svg("circle", { class: "real", cx: at(number), cy: 16, r: 3 })),
    limits.map((bound) =>
      isNear(bound)
        ? svg("line", { class: "bound", x1: at(bound), x2: at(bound), y1: 1, y2: 31 })
        : offTheScale(bound > most),
    ),
    value !== null &&
      svg("svg", { x: at(value), y: 16 }, svg("path", { class: "own", d: "M0 -8 8 0 0 8 -8 0z" })),
  );
}
