// Elements, numbers and canvases.

const $ = (id) => document.getElementById(id);

// Children are nodes or text; text never becomes markup. A property that begins with "--" is a style.
function make(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  node.classList.add(...classes);
  for (const [key, value] of Object.entries(properties)) {
    if (key.startsWith("--")) node.style.setProperty(key, value);
    else if (key.startsWith("on")) node[key] = value;
    else node.setAttribute(key, value);
  }
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

// Replacing nodes with their like would lose a click, the focus or a selection whenever a step ends.
function update(parent, ...children) {
  const isSame = children.length === parent.children.length && children.every((child, i) => child.isEqualNode(parent.children[i]));
  if (!isSame) parent.replaceChildren(...children);
}

const tinted = (colour) => ({ "--colour": `var(--${colour})` });
const swatch = (colour, label) => make("span", {}, make("i.dot", tinted(colour)), label);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

// The first index in [0, count) for which `isPast` holds, or `count`.
function bisect(count, isPast) {
  let low = 0;
  for (let high = count; low < high; ) {
    const middle = (low + high) >> 1;
    if (isPast(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

const UNKNOWN = "–";
const whole = (value) => Math.round(value).toLocaleString("en");
const rounded = (value, digits) => Number(value.toPrecision(digits));

function number(value, digits = 4) {
  if (!Number.isFinite(value)) return UNKNOWN;
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-3)) return rounded(value, digits).toExponential();
  const [scale, suffix] = [[1e12, "T"], [1e9, "G"], [1e6, "M"], [1e4, "k"]].find(([least]) => size >= least) ?? [1, ""];
  return rounded(value / (suffix === "k" ? 1e3 : scale), digits) + suffix;
}

function duration(seconds, digits = 3) {
  if (!Number.isFinite(seconds)) return UNKNOWN;
  const size = Math.abs(seconds);
  const [scale, unit] = [[5400, 3600, "h"], [120, 60, "min"], [1, 1, "s"], [1e-3, 1e-3, "ms"], [0, 1e-6, "µs"]]
    .find(([least]) => size >= least).slice(1);
  return size ? `${rounded(seconds / scale, digits)} ${unit}` : "0";
}

function bytes(count, digits = 3) {
  if (!Number.isFinite(count)) return UNKNOWN;
  const power = clamp(Math.floor(Math.log2(Math.abs(count) || 1) / 10), 0, 4);
  return `${rounded(count / 1024 ** power, digits)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

// About `count` round numbers from `low` to `high`.
function ticks(low, high, count, leastGap = 0) {
  const rough = Math.max((high - low) / count, leastGap);
  const power = 10 ** Math.floor(Math.log10(rough));
  const gap = power * ([1, 2, 5].find((factor) => factor * power >= rough * 0.8) ?? 10);
  const first = Math.ceil(low / gap);
  const length = clamp(Math.floor(high / gap) - first + 1, 0, 4 * count) || 0;
  return Array.from({ length }, (_, i) => (first + i) * gap);
}

const colours = new Map(); // of the present theme
function colour(name) {
  if (!colours.has(name)) colours.set(name, getComputedStyle(document.documentElement).getPropertyValue(`--${name}`));
  return colours.get(name);
}

// Clears a canvas, and returns a pen that draws on it in CSS pixels.
function penFor(canvas, width, height) {
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px Inter, system-ui, sans-serif";
  pen.textBaseline = "middle";
  return pen;
}

// Each row is a label and a value.
function showTip(event, rows) {
  const tip = $("tip");
  tip.replaceChildren(...rows.map(([label, value]) => make("div", {}, make("span", {}, label), make("b", {}, value))));
  tip.hidden = false;
  const fitsRight = event.clientX + tip.offsetWidth + 32 < innerWidth;
  tip.style.left = `${fitsRight ? event.clientX + 14 : Math.max(event.clientX - tip.offsetWidth - 14, 0)}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 8)}px`;
}
const hideTip = () => ($("tip").hidden = true);

// The result runs `work` once before the next frame, however often it is called.
function oncePerFrame(work) {
  let isDue = false;
  return () => {
    if (!isDue) requestAnimationFrame(() => { isDue = false; work(); });
    isDue = true;
  };
}
