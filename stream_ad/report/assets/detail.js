// One incident: its reason, the window around it, and each field's share.

const CONTEXT_POINTS = 64; // On each side of a close-up.
const [LISTED_SHARES, LEAST_SHARE] = [4, 0.02]; // Other fields are summed, unless they are blamed.
const STATES = { open: "still open", unfinished: "open when the input ended" };

function showDetail(incident, series, index) {
  const { timed, fields } = index;
  const placed = !index.unplaced.includes(incident.id);
  const [from, to] = extent(incident, series, index);
  const blamed = blamedFields(incident, fields);
  const shares = placed && incident.kind !== "silent" ? fieldShares(series, [from, to]) : [];
  $("reason").replaceChildren(span("tag alarm", incident.kind), story(incident));
  $("facts").replaceChildren(
    ...definitions([
      ["Start", moment(incident.start, timed)],
      ["Peak", incident.peak === null ? null : moment(incident.peak, timed)],
      ["Length", incident.kind === "alarm" ? null : (STATES[incident.state] ?? lapse(from, to, timed))],
      [
        "Severity",
        brief(incident.severity) + (incident.score === null ? "" : ` (score ${brief(incident.score)})`),
      ],
      ["Id", incident.kind === "alarm" ? null : incident.id],
    ]),
  );
  $("shares").replaceChildren(...shareRows(shares, blamed, fields));
  $("zoom").hidden = $("close-up").parentElement.hidden = !placed;
  if (!placed) return;
  const field = blamed[0] ?? shares[0]?.field ?? 0;
  const range = surroundings(series.fields[field], from, to);
  const panels = [{ name: fields[field], points: series.fields[field] }];
  $("thinned").hidden = !isThinned(series, index, incident.key) || series.closeUps.includes(incident.id);
  return draw($("close-up"), {
    panels,
    marks: [{ incident, from, to, chosen: true }],
    range,
    timed,
    close: true,
  });
}

function surroundings(points, from, to) {
  const before = points.filter(({ x }) => x < from).slice(-CONTEXT_POINTS);
  const after = points.filter(({ x }) => x > to).slice(0, CONTEXT_POINTS);
  return widened([before[0]?.x ?? from, after.at(-1)?.x ?? to]);
}

const widened = ([from, to]) => (to > from ? [from, to] : [from - 1, to + 1]);

// Of the summed squares of each field's largest distance from the expected value, in half-ranges.
function fieldShares(series, range) {
  const distance = ({ value, expected, low, high }) =>
    value === null || low === null || value === expected
      ? 0
      : Math.min(Math.abs(value - expected) / Math.max(high - expected, expected - low), 1e100);
  const squares = series.fields.map((points) =>
    within(points, range).reduce((most, point) => Math.max(most, distance(point) ** 2 || 0), 0),
  );
  const total = squares.reduce((a, b) => a + b);
  return total
    ? squares.map((square, field) => ({ field, share: square / total })).sort((a, b) => b.share - a.share)
    : [];
}

function shareRows(shares, blamed, names) {
  if (!shares.length) return [];
  const row = (name, share, isBlamed) =>
    element(
      "div",
      { className: isBlamed ? "share blamed" : "share", title: name },
      span("name", name),
      meter(share),
      span("", `${Math.round(100 * share)}%`),
    );
  const listed = shares.filter(
    ({ field, share }, rank) => (rank < LISTED_SHARES && share >= LEAST_SHARE) || blamed.includes(field),
  );
  const others = shares.filter((share) => !listed.includes(share));
  if (others.length === 1) listed.push(others.pop());
  return [
    element("h3", {}, "Share of the departure"),
    ...listed.map(({ field, share }) => row(names[field], share, blamed.includes(field))),
    ...(others.length
      ? [
          row(
            counted(others.length, "other"),
            others.reduce((sum, one) => sum + one.share, 0),
          ),
        ]
      : []),
  ];
}
