// Numbers, times and elements. Users' text only ever becomes a text node.

const $ = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child != null));
  return node;
}

const span = (className, ...children) => element("span", { className }, ...children);

function definitions(pairs) {
  return pairs
    .filter(([, text]) => text != null)
    .map(([term, text]) => element("div", {}, element("dt", {}, term), element("dd", {}, text)));
}

function meter(share) {
  const fill = span("");
  fill.style.width = `${Math.max(100 * share, 3)}%`;
  return span("meter", fill);
}

const whole = (number) => Math.round(number).toLocaleString("en-US");
const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
const brief = (number) => String(Number(number.toPrecision(3)));

// Times are shown as the scores hold them, whatever the reader's own zone.
const clock = (options) =>
  new Intl.DateTimeFormat("en-US", { timeZone: "UTC", hourCycle: "h23", ...options });
const TO_THE_MINUTE = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" };
const SHORT_TIME = clock(TO_THE_MINUTE);
const DAY = clock({ year: "numeric", month: "short", day: "numeric" });
const YEAR_MS = 365 * 864e5;
const FULL_TIME = clock({ ...TO_THE_MINUTE, year: "numeric", second: "2-digit" });

const moment = (x, timed, style = FULL_TIME) => (timed ? style.format(x) : `event ${whole(x)}`);

function lapse(start, end, timed) {
  if (!timed) return counted(end - start + 1, "event");
  const units = [
    ["days", 864e5],
    ["hours", 36e5],
    ["minutes", 6e4],
    ["seconds", 1e3],
  ];
  const [name, size] = units.find(([, size]) => end - start >= 2 * size) ?? ["ms", 1];
  return end > start ? `${Number(((end - start) / size).toFixed(1))} ${name}` : "one event";
}

// A reason ends with its kind, which the page shows apart.
const story = (incident) => incident.reason.replace(/; \w+$/, "");
