// One value on a line, among those of real fields and the bounds of the rule.

const PLOT_MARGIN_PERCENT = 4;

function valuePlot({ title, value, real, bounds, verdict }) {
  const numbers = [value, ...real, ...bounds.map((bound) => bound.value)].filter((number) => number !== null);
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
    bounds.map((bound) =>
      svg("line", { class: "bound", x1: at(bound.value), x2: at(bound.value), y1: 1, y2: 31 }),
    ),
    value !== null &&
      svg("svg", { x: at(value), y: 16 }, svg("path", { class: "own", d: "M0 -8 8 0 0 8 -8 0z" })),
  );
}
