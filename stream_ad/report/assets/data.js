// Where the index and the series come from: the page itself, or the pipeline that served it.

const [LEAST_PAUSE, LONGEST_PAUSE] = [2000, 10_000]; // Milliseconds between refreshes.
const BUSY_SHARE = 0.02;

async function embedded(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const [first, ...lines] = (await new Response(stream).text()).split("\n");
  const index = JSON.parse(first);
  return {
    index: async () => index,
    series: async (key) => unpacked(JSON.parse(lines[index.keys.indexOf(key)])),
  };
}

function served() {
  let busy = 0;
  async function get(path) {
    const asked = performance.now();
    const response = await fetch(path, { signal: AbortSignal.timeout(30_000) });
    busy += performance.now() - asked;
    if (!response.ok) throw new Error(`${path}: ${response.status}`);
    return response.json();
  }
  return {
    // Long enough that the pipeline spends little of its time on this page.
    pause() {
      const pause = Math.min(Math.max(busy / BUSY_SHARE, LEAST_PAUSE), LONGEST_PAUSE);
      busy = 0;
      return pause;
    },
    index: () => get("view/index"),
    series: async (key) => unpacked(await get(`view/series?${new URLSearchParams({ key })}`)),
  };
}

// Each trace as a list of points.
function unpacked({ fields, score, close_ups: closeUps }) {
  function points({ steps, value, expected, below, above }) {
    let thousandths = 0;
    return steps.map((step, i) => {
      const point = { x: (thousandths += step) / 1000, value: value[i], expected: expected?.[i] ?? null };
      const banded = point.expected !== null && below[i] !== null && above[i] !== null;
      point.low = banded ? point.expected - below[i] : null;
      point.high = banded ? point.expected + above[i] : null;
      return point;
    });
  }
  return { fields: fields.map(points), score: points(score), closeUps };
}

// The fields that an incident blames, as positions, worst first. A name may itself hold a comma.
function blamedFields(incident, names) {
  const blamed = [];
  for (let rest = `${incident.fields},`; incident.fields && rest;) {
    const [name] = names.filter((name) => rest.startsWith(`${name},`)).sort((a, b) => b.length - a.length);
    if (name === undefined) break;
    blamed.push(names.indexOf(name));
    rest = rest.slice(name.length + 1);
  }
  return blamed;
}

const eventCount = (index, key) => index.events[index.keys.indexOf(key)];
const isThinned = (series, index, key) => eventCount(index, key) > series.score.length;
const within = (points, [from, to]) => points.filter(({ x }) => x >= from && x <= to);

// One that has not ended lasts to its series' last point. A silence lasts to the end of the stream.
function extent(incident, series, index) {
  const last = incident.kind === "silent" ? index.span[1] : series.score.at(-1)?.x;
  return [incident.start, incident.end ?? Math.max(last ?? 0, incident.start)];
}
