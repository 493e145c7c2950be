// The lists of incidents and series, and their search.

const PAGE_ROWS = 100;

function row(key, incident, current, ...lines) {
  const button = element(
    "button",
    { className: "row", onclick: () => pick(key, incident) },
    ...lines.map((cells) => span("line", ...cells)),
  );
  button.dataset.name = incident?.id ?? key;
  button.setAttribute("aria-current", current);
  return button;
}

function incidentRow(incident) {
  // Nearly linear for everyday incidents, and one absurd one does not flatten them.
  const severity = Math.log1p(incident.severity) / Math.log1p(index.incidents[0].severity || 1);
  const when = span(
    "quiet",
    moment(incident.start, index.timed, index.span[1] - index.span[0] > YEAR_MS ? DAY : SHORT_TIME),
  );
  const open = incident.state === "open" ? span("tag alarm", "open") : null;
  const name = span("name", index.keyed ? seriesName(incident.key) : (incident.fields ?? seriesName("")));
  return row(
    incident.key,
    incident,
    incident.id === state.incident,
    [name, span("tag", incident.kind), open, when],
    [span("why", story(incident)), meter(severity)],
  );
}

function seriesRow({ key, events }) {
  const count = index.incidents.filter((one) => one.key === key).length;
  const size = span("quiet", events === null ? "" : counted(events, "event"));
  const tag = count ? span("tag alarm", counted(count, "incident")) : null;
  return row(key, null, key === state.key, [span("name", seriesName(key)), tag, size]);
}

function matches() {
  const words = $("search").value.toLowerCase().split(/\s+/);
  const found = (text) => words.every((word) => text.toLowerCase().includes(word));
  const worst = index.incidents.filter((one) =>
    found(`${one.key} ${one.fields ?? ""} ${one.kind} ${one.id === words[0] ? one.id : ""}`),
  );
  const keys = index.keys
    .map((key, i) => ({ key, events: index.events[i] }))
    .filter(({ key }) => found(seriesName(key)));
  return { worst, latest: [...worst].sort((a, b) => b.start - a.start), series: keys };
}

function showList() {
  const all = matches();
  // A key with no incidents is still found.
  const tab = [state.tab, "series", "worst"].find((name) => all[name].length) ?? state.tab;
  for (const button of $("tabs").children) {
    button.setAttribute("aria-selected", button.dataset.tab === tab);
    button.disabled = !all[button.dataset.tab].length;
  }
  const rows = all[tab].slice(0, state.rows).map(tab === "series" ? seriesRow : incidentRow);
  const left = all[tab].length - rows.length;
  const onclick = () => ((state.rows += PAGE_ROWS), showList());
  if (left) rows.push(element("button", { id: "more", onclick }, `Show more (${whole(left)} left)`));
  if (!rows.length)
    rows.push(
      element("p", { className: "empty" }, $("search").value ? "Nothing matches." : "Nothing to list."),
    );
  const focused = document.activeElement.dataset.name;
  $("list").replaceChildren(...rows);
  if (focused !== undefined) rows.find((one) => one.dataset.name === focused)?.focus({ preventScroll: true });
}
