// Building the page. Text only ever enters it as text nodes, since clients choose the names.

export function element(name, attributes = {}, ...children) {
  const drawn = ["svg", "g", "line", "circle", "polyline", "text", "title"].includes(name);
  const node = drawn
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children);
  return node;
}

// A heading that ends in "…" marks a column that may wrap.
export function table(headings, rows, empty) {
  if (rows.length === 0) return element("div", { class: "empty" }, empty);
  const cell = (content, i) => element("td", headings[i].endsWith("…") ? { class: "long" } : {}, content);
  return element("table", {},
    element("tr", {}, ...headings.map((heading) => element("th", {}, heading.replace("…", "")))),
    ...rows.map((row) => element("tr", {}, ...row.map(cell))));
}

export function tiles(values) {
  return Object.entries(values).map(([name, value]) =>
    element("div", {}, element("small", {}, name), element("b", {}, value)));
}

export const digits = (value) => String(Number(value.toPrecision(3)));

export function scaled(value, unit) {
  if (!(value > 0)) return "–";
  const power = Math.min(Math.max(Math.floor(Math.log10(value) / 3), 0), 5);
  return `${digits(value / 1000 ** power)} ${["", "k", "M", "G", "T", "P"][power]}${unit}`;
}

export function time(us) {
  if (!(us > 0)) return "–";
  return us >= 1e6 ? `${digits(us / 1e6)} s` : us >= 1e3 ? `${digits(us / 1e3)} ms` : `${digits(us)} µs`;
}

export const times = (ratio) => (ratio > 0 && isFinite(ratio) ? `${ratio.toFixed(2)}×` : "–");
export const percent = (value) => (value > 0 && isFinite(value) ? `${digits(value)}%` : "–");

export function strategyText({ name, parameters, words }) {
  const pairs = (map) => Object.keys(map).sort().map((key) => ` ${key}=${map[key]}`).join("");
  return name + pairs(parameters) + pairs(words);
}

export function marks(verdict) {
  const names = ["incomplete", "provisional", "constrained"].filter((mark) => verdict[mark]);
  return [...(verdict.pin ? ["pinned"] : []), ...names].join(", ");
}
