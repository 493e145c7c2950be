// Panels of points over one axis, drawn by Plotly.

const LARGEST = 1e300; // Plotly drops values near the end of the floating-point range.
const SCORE_HEIGHT = 0.36; // Of a field's panel.
const PANEL_GAP = 24; // Pixels, which hold a panel's name.
const POINTS_PER_PIXEL = 8; // With more than this in view, only each pixel's extremes are drawn.
const FEW_POINTS = 60; // Up to this many in view are drawn as dots too.

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const drawable = (number) => (number === null ? null : Math.max(-LARGEST, Math.min(number, LARGEST)));
// Plotly reads some tags and entities in a label.
const literal = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

// Plotly would show a number of milliseconds in the reader's zone, so it is given text.
const toAxis = (x, timed) => (timed ? new Date(x).toISOString().slice(0, -1) : x);
const fromAxis = (x, timed) =>
  timed ? Date.parse(`${x.replace(" ", "T")}${"1970-01-01T00:00:00".slice(x.length)}Z`) : x;

// `panels` are { name, points, isScore }, and `marks` are { incident, from, to, chosen }.
function draw(node, { panels, marks, range, timed, close = false }) {
  const axis = { gridcolor: colour("grid"), zeroline: false, automargin: true, ticklabelstandoff: 4 };
  const layout = {
    margin: { l: 48, r: 6, t: PANEL_GAP, b: 36 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: getComputedStyle(node).fontFamily, size: 11, color: colour("quiet") },
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("edge"), font: { color: colour("text") } },
    hovermode: "x unified",
    dragmode: close ? false : "zoom",
    showlegend: false,
    annotations: [],
    shapes: marks.flatMap((mark) => shading(mark, timed)),
    xaxis: {
      ...axis,
      type: timed ? "date" : "linear",
      range: range.map((x) => toAxis(x, timed)),
      anchor: `y${panels.length > 1 ? panels.length : ""}`,
      fixedrange: close,
      showgrid: false,
      tickangle: 0,
      nticks: Math.max(Math.floor(node.clientWidth / 90), 3),
      exponentformat: "none",
      hoverformat: timed ? "%b %-d, %H:%M:%S" : ",d",
      spikecolor: colour("quiet"),
      spikethickness: -2,
    },
  };
  const domains = stacked(panels, node.clientHeight - layout.margin.t - layout.margin.b);
  const traces = panels.flatMap((panel, i) => {
    const suffix = i ? i + 1 : "";
    const seen = within(panel.points, range);
    const heights = verticalRange(seen);
    layout[`yaxis${suffix}`] = {
      ...axis,
      domain: domains[i],
      range: heights,
      fixedrange: true,
      nticks: panel.isScore ? 3 : 5,
      exponentformat:
        heights.every((y) => Math.abs(y) < 1e12) && heights[1] - heights[0] > 1e-6 ? "none" : "e",
    };
    layout.annotations.push({
      text: literal(panel.name.length > 60 ? `${panel.name.slice(0, 60)}…` : panel.name),
      xref: "paper",
      x: 0,
      xanchor: "left",
      yref: "paper",
      y: domains[i][1],
      yanchor: "bottom",
      yshift: 3,
      showarrow: false,
      font: { color: colour("text") },
    });
    const dots = seen.length <= FEW_POINTS;
    const points = visible(panel.points, range, node.clientWidth);
    return panelTraces({ ...panel, points }, marks, { timed, close, dots }).map((trace) => ({
      ...trace,
      yaxis: `y${suffix}`,
    }));
  });
  return Plotly.react(node, traces, layout, {
    displayModeBar: false,
    showTips: false,
    doubleClick: false,
    showAxisRangeEntryBoxes: false,
  });
}

// The points in range, and the one beyond each end that the line leads to.
function visible(points, [from, to], pixels) {
  const near = points.filter((_, i) => (points[i + 1]?.x ?? to) >= from && (points[i - 1]?.x ?? from) <= to);
  if (near.length <= POINTS_PER_PIXEL * pixels) return near;
  const extremes = new Map();
  for (const point of near) {
    const pixel = Math.floor((pixels * (point.x - from)) / (to - from));
    const [low, high] = extremes.get(pixel) ?? [point, point];
    if (point.value === null) extremes.set(pixel, [low, high]);
    else if (low.value === null) extremes.set(pixel, [point, point]);
    else
      extremes.set(pixel, [point.value < low.value ? point : low, point.value > high.value ? point : high]);
  }
  return [...extremes.values()].flat();
}

function stacked(panels, pixels) {
  const gap = Math.min(PANEL_GAP / Math.max(pixels, 1), 0.5 / panels.length);
  const weights = panels.map((panel) => (panel.isScore ? SCORE_HEIGHT : 1));
  const unit = (1 - gap * (panels.length - 1)) / weights.reduce((a, b) => a + b);
  let top = 1 + gap;
  return weights.map((weight) =>
    [top - gap, (top -= gap + weight * unit)].map((y) => Math.min(Math.max(y, 0), 1)).reverse(),
  );
}

// What is in view, so that a zoom away from a huge value shows the rest.
function verticalRange(points) {
  let [least, most] = [Infinity, -Infinity];
  for (const { value, low, high } of points) {
    for (const y of [value, low, high]) {
      if (y !== null) [least, most] = [Math.min(least, drawable(y)), Math.max(most, drawable(y))];
    }
  }
  if (least > most) return [0, 1];
  const padding = 0.07 * (most - least) || 0.01 * Math.abs(most) || 1;
  return [least - padding, most + padding];
}

function shading({ from, to, chosen }, timed) {
  const box = { yref: "paper", x0: toAxis(from, timed), x1: toAxis(to, timed), y1: 1 };
  // The outline keeps a short incident visible on a long axis.
  const line = { width: 1, color: colour("shade") };
  const cap = { width: chosen ? 3 : 2, color: colour("alarm") };
  return [
    { ...box, type: "rect", y0: 0, layer: "below", fillcolor: colour("shade"), line },
    { ...box, type: "rect", y0: 1, line: cap, opacity: chosen ? 1 : 0.55 },
  ];
}

function panelTraces({ name, points, isScore }, marks, { timed, close, dots }) {
  const silences = marks.filter(({ incident }) => incident.kind === "silent");
  const breaks = silences.map(({ from, to }) => ({
    x: (from + to) / 2,
    value: null,
    expected: null,
    low: null,
    high: null,
  }));
  const rows = [...points, ...breaks].sort((a, b) => a.x - b.x);
  const x = rows.map((row) => toAxis(row.x, timed));
  const column = (cell) => rows.map((row) => drawable(row[cell]));
  const exact = (number) => Number(number.toPrecision(14));
  const note = ({ low, high }) => (low === null ? "" : `  expected ${exact(low)} to ${exact(high)}`);
  const observed = {
    x,
    y: column("value"),
    mode: dots ? "lines+markers" : "lines",
    line: { color: colour(isScore ? "score" : "accent"), width: close || dots ? 1.6 : 1 },
    marker: { size: 4 },
    text: rows.map((row) => `<b>${row.value}</b>${note(row)}`),
    hovertemplate: "%{text}<extra></extra>",
  };
  if (isScore) return [observed];
  const expected = {
    x,
    y: column("expected"),
    mode: "lines",
    line: { color: colour("quiet"), width: 1.4, dash: "2px,3px" },
  };
  const peaks = marks
    .map(({ incident }) => incident)
    .filter((one) => one.value !== null && `${one.fields},`.startsWith(`${name},`));
  const peak = {
    x: peaks.map((one) => toAxis(one.peak, timed)),
    y: peaks.map((one) => drawable(one.value)),
    mode: "markers",
    marker: { color: colour("alarm"), size: close ? 10 : 7, line: { color: colour("card"), width: 1.5 } },
  };
  const quiet = (trace) => ({ ...trace, hoverinfo: "skip" });
  return [quiet(band(rows, x)), ...(close ? [quiet(expected)] : []), observed, quiet(peak)];
}

// One outline for each stretch that has a range: along the top, and back along the bottom.
function band(rows, x) {
  const outline = { x: [], y: [], mode: "none", fill: "toself", fillcolor: colour("band") };
  const add = (i, y) => (outline.x.push(x[i]), outline.y.push(drawable(y)));
  for (let i = 0, first = 0; i <= rows.length; i++) {
    if (i < rows.length && rows[i].low !== null) {
      add(i, rows[i].high);
      continue;
    }
    for (let back = i - 1; back >= first; back--) add(back, rows[back].low);
    if (i > first) add(i - 1, null);
    first = i + 1;
  }
  return outline;
}
