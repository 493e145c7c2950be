// What is chosen, and the parts of the page that follow from it.

const DEFAULT_FIELDS = 2; // Panels, until the reader or an incident picks others.
const MOST_MARKS = 150; // Shaded at once: the worst of those in view.

const state = {
  tab: "worst",
  rows: PAGE_ROWS,
  key: null,
  incident: null,
  fields: [],
  range: null,
  untouched: true,
};
let source, index, series;
let wanted; // The newest choice, whose series may still be on its way.
let pressed = false;

const chosenIncident = () => index.incidents.find(({ id }) => id === state.incident);
const seriesName = (key) => (index.keyed ? key || "(no key)" : index.fields.join(", "));

function showHeader() {
  const {
    totals,
    live,
    timed,
    span: [first, last],
  } = index;
  const period = timed
    ? `${moment(first, true)} to ${moment(last, true)}${index.zoned ? " UTC" : ""}`
    : "No time field: events are numbered within each series";
  $("span").textContent = first === null ? "No events" : period;
  $("totals").replaceChildren(
    ...definitions([
      ["Incidents", whole(totals.incidents)],
      ["Open", live ? whole(index.incidents.filter((one) => one.state === "open").length) : null],
      ["Series", whole(totals.series) + (index.more ? "+" : "")],
      ["Events", whole(totals.events)],
      ["Events a second", live ? (live.rate < 10 ? live.rate.toFixed(1) : whole(live.rate)) : null],
      ["Lag, records", live?.lag == null ? null : whole(live.lag)],
      ["Read", live?.progress == null ? null : `${Math.floor(100 * live.progress)}%`],
    ]),
  );
  $("notes").replaceChildren(...index.notes.map((note) => element("p", { className: "note" }, note)));
}

function showStatus(text, look) {
  Object.assign($("status"), { hidden: false, textContent: text, className: `tag ${look}` });
}

function showFields() {
  const toggle = (name, field) => {
    const shown = state.fields.includes(field);
    const onclick = () => {
      state.fields = shown ? state.fields.filter((other) => other !== field) : [...state.fields, field];
      zoom(state.range);
    };
    const button = element("button", { className: "name", title: name, onclick }, name);
    button.setAttribute("aria-pressed", shown);
    return button;
  };
  $("fields").hidden = index.fields.length < 2;
  $("fields").replaceChildren(...index.fields.map(toggle));
}

function marks() {
  return index.incidents
    .filter(({ key, id }) => key === state.key && !index.unplaced.includes(id))
    .map((incident) => {
      const [from, to] = extent(incident, series, index);
      return { incident, from, to, chosen: incident.id === state.incident };
    });
}

async function showSeries() {
  $("nothing").textContent = index.live ? "Waiting for the first events…" : "There are no events to show.";
  $("nothing").hidden = Boolean(series);
  $("series").hidden = !series;
  const incident = series && chosenIncident();
  $("detail").hidden = !incident;
  if (!series) return;
  $("key").textContent = $("key").title = seriesName(state.key);
  $("hint").hidden = Boolean(state.range);
  $("reset").hidden = !state.range;
  $("chart").style.setProperty("--panels", state.fields.length);
  showFields();
  if (incident) await showDetail(incident, series, index);

  const all = marks();
  const panels = state.fields.map((field) => ({ name: index.fields[field], points: series.fields[field] }));
  panels.push({ name: "Score", points: series.score, isScore: true });
  const ends = [
    ...panels.flatMap(({ points }) => (points.length ? [points[0].x, points.at(-1).x] : [])),
    ...all.map(({ to }) => to),
  ];
  const range = state.range ?? widened(ends.length ? [Math.min(...ends), Math.max(...ends)] : [0, 0]);
  const inView = all.filter(({ from, to }) => to >= range[0] && from <= range[1]);
  showResolution(inView.length);
  const isNew = !$("chart").on;
  await draw($("chart"), {
    panels,
    marks: inView.filter(({ chosen }, rank) => chosen || rank < MOST_MARKS),
    range,
    timed: index.timed,
  });
  if (isNew) listenToChart();
}

function showResolution(incidentsInView) {
  const events = eventCount(index, state.key);
  const parts = [
    events == null ? "Only the events around incidents" : counted(events, "event"),
    isThinned(series, index, state.key) && "thinned to their highs and lows",
    series.score.every(({ value }) => value === null) && "still warming up",
    incidentsInView > MOST_MARKS && `the worst ${MOST_MARKS} incidents shaded`,
  ];
  $("resolution").textContent = parts.filter(Boolean).join(", ");
}

function zoom(range) {
  Object.assign(state, { range, untouched: false });
  return showSeries();
}

function listenToChart() {
  const chart = $("chart");
  const inView = () => chart.layout.xaxis.range.map((x) => fromAxis(x, index.timed));
  chart.on("plotly_relayout", (change) =>
    "xaxis.range[0]" in change || "xaxis.range[1]" in change ? zoom(widened(inView())) : null,
  );
  chart.on("plotly_doubleclick", () => zoom(null));
  chart.on("plotly_click", ({ points: [point] }) => {
    const [x, [left, right]] = [fromAxis(point.x, index.timed), inView()];
    const slack = (8 * (right - left)) / chart.clientWidth; // Eight pixels.
    const hit = marks().find(({ from, to }) => x >= from - slack && x <= to + slack);
    if (hit) pick(state.key, hit.incident);
  });
}

// The reader's own choice. Until there is one, a live page follows the worst incident.
async function pick(key, incident) {
  state.untouched = false;
  await choose(key, incident).catch(disconnected);
  if (incident) $("detail").scrollIntoView({ block: "nearest", behavior: "smooth" });
}

async function choose(key, incident) {
  const mine = (wanted = { key, incident });
  const fetched = await source.series(key);
  if (mine !== wanted) return;
  const isNew = incident && incident.id !== state.incident;
  const [left, right] = state.range ?? [-Infinity, Infinity];
  const outOfView = isNew && (incident.start > right || (incident.end ?? Infinity) < left);
  if (key !== state.key || outOfView) state.range = null;
  const blamed = isNew ? blamedFields(incident, index.fields) : [];
  if (blamed.length) state.fields = blamed;
  else if (!series) state.fields = [...index.fields.keys()].slice(0, DEFAULT_FIELDS);
  Object.assign(state, { key, incident: incident?.id });
  series = fetched;
  showList();
  await showSeries();
}

function disconnected(error) {
  if (!index?.live) throw error;
  showStatus("Disconnected", "alarm");
}

async function refresh() {
  try {
    const fetched = await source.index();
    if (!pressed) await show(fetched);
  } catch (error) {
    disconnected(error);
  }
  if (index.live) setTimeout(refreshWhenSeen, source.pause());
}

// A browser runs animation frames only for a page in view.
const refreshWhenSeen = () => requestAnimationFrame(refresh);

async function show(fetched) {
  index = fetched;
  if (index.live) showStatus("Live", "good");
  showHeader();
  if (!state.untouched) return choose(wanted.key, wanted.incident);
  if (index.keys.length) return choose(index.keys[0], index.incidents[0]);
  showList();
  showSeries();
}

function listen() {
  const relist = (tab) => {
    Object.assign(state, { tab, rows: PAGE_ROWS });
    showList();
    $("list").scrollTop = 0;
  };
  $("search").oninput = () => relist(state.tab);
  for (const button of $("tabs").children) button.onclick = () => relist(button.dataset.tab);
  $("reset").onclick = () => zoom(null);
  $("zoom").onclick = async () => {
    await zoom(surroundings(series.score, ...extent(chosenIncident(), series, index)));
    $("series").scrollIntoView({ block: "nearest", behavior: "smooth" });
  };
  $("list").onkeydown = ({ key, target }) => {
    const next = { ArrowDown: target.nextElementSibling, ArrowUp: target.previousElementSibling }[key];
    next?.focus();
    next?.click();
  };
  // A refresh in the middle of a click or a drag would undo it.
  addEventListener("pointerdown", () => (pressed = true), true);
  for (const name of ["pointerup", "pointercancel", "blur"]) addEventListener(name, () => (pressed = false));
  matchMedia("(prefers-color-scheme: dark)").onchange = showSeries;
  for (const chart of [$("chart"), $("close-up")]) {
    new ResizeObserver(() => chart.on && chart.offsetWidth && Plotly.Plots.resize(chart)).observe(chart);
  }
}

(async () => {
  const data = $("data").textContent;
  source = data ? await embedded(data) : served();
  await refresh();
  listen();
  document.body.dataset.ready = "";
})();
