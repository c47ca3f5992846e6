// A verdict's three plots.
import { digits, element, scaled, time } from "./elements.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [380, 250, 76, 16, 10, 38];

function logAxis(values, title, label) {
  const [low, high] = [Math.min(...values) / 1.15, Math.max(...values) * 1.15];
  const decades = Math.log10(high / low);
  const steps = decades > 2.5 ? [1] : decades > 0.8 ? [1, 2, 5] : [1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8];
  const ticks = [];
  for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; power += Math.ceil(decades / 6))
    ticks.push(...steps.map((step) => step * 10 ** power).filter((tick) => tick >= low && tick <= high));
  return { title, label, ticks, low, high, share: (value) => Math.log10(value / low) / decades };
}

function countAxis(count, title) {
  const step = Math.ceil(count / 6);
  const ticks = Array.from({ length: Math.floor(count / step) }, (_, i) => (i + 1) * step);
  return { title, label: String, ticks, share: (value) => (value - 0.5) / count };
}

// `draw` gets the functions that place a value on each axis, and returns the marks.
function plot(across, up, draw) {
  const x = (value) => LEFT + across.share(value) * (WIDTH - LEFT - RIGHT);
  const y = (value) => HEIGHT - BOTTOM - up.share(value) * (HEIGHT - TOP - BOTTOM);
  const text = (at, height, anchor, content) => element("text", { x: at, y: height, "text-anchor": anchor }, content);
  return element("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img" },
    ...up.ticks.flatMap((tick) => [
      element("line", { class: "grid", x1: LEFT, x2: WIDTH - RIGHT, y1: y(tick), y2: y(tick) }),
      text(LEFT - 6, y(tick) + 4, "end", up.label(tick))]),
    ...across.ticks.map((tick) => text(x(tick), HEIGHT - BOTTOM + 15, "middle", across.label(tick))),
    text((LEFT + WIDTH - RIGHT) / 2, HEIGHT - 4, "middle", across.title),
    ...draw(x, y));
}

const dot = (cx, cy, kind, hint) =>
  element("circle", { class: kind, cx, cy, r: kind === "other" ? 2.5 : 4.5 }, element("title", {}, hint));
const trace = (points) => element("polyline", { class: "trace", points: points.join(" ") });
const nothing = (why) => element("div", { class: "empty" }, why);

// Each trial has its text, its kind, and its sorted samples with their median.
export function trialsPlot(trials) {
  const timed = trials.filter((trial) => trial.samples[0] > 0);
  if (timed.length === 0) return nothing("Its trials are not stored.");
  const up = logAxis(timed.flatMap((trial) => [trial.samples[0], trial.samples.at(-1)]), "", time);
  return plot(countAxis(timed.length, "candidates, fastest first"), up, (x, y) =>
    timed.flatMap(({ text, kind, samples, median }, i) => [
      element("line", { class: `range ${kind}`, x1: x(i + 1), x2: x(i + 1), y1: y(samples[0]), y2: y(samples.at(-1)) }),
      dot(x(i + 1), y(median), kind, `${text}: ${time(median)}`)]));
}

export function progressPlot({ improvements, trials }) {
  const steps = improvements.filter((step) => step.timeUs > 0);
  if (steps.length === 0) return nothing("Its search is not recorded.");
  return plot(countAxis(trials, "candidates tried"), logAxis(steps.map((step) => step.timeUs), "", time), (x, y) => [
    trace(steps.flatMap((step, i) => [step.tried, steps[i + 1]?.tried ?? trials].map((tried) => [x(tried), y(step.timeUs)]))),
    ...steps.map((step) => dot(x(step.tried), y(step.timeUs), "other", `${step.tried}: ${time(step.timeUs)}`))]);
}

export function rooflinePlot({ roofline, ranking, defaultTimeUs }) {
  const { operations, bytes, operationsPerSecond, bytesPerSecond } = roofline;
  if (!(operations > 0 && bytes > 0 && bytesPerSecond > 0 && ranking[0].timeUs > 0))
    return nothing("Its work, or the device's ceilings, are unknown.");
  const intensity = operations / bytes;
  const ridge = operationsPerSecond > 0 ? operationsPerSecond / bytesPerSecond : intensity;
  const roof = (at) => Math.min(at * bytesPerSecond, operationsPerSecond || Infinity);
  const points = [["default", defaultTimeUs], ["winner", ranking[0].timeUs]]
    .filter(([, us]) => us > 0).map(([kind, us]) => [kind, (1e6 * operations) / us]);
  const across = logAxis([Math.min(intensity, ridge) / 8, Math.max(intensity, ridge) * 8], "operations for each byte", digits);
  const corners = [across.low, ridge, across.high];
  const up = logAxis([...corners.map(roof), ...points.map(([, rate]) => rate)], "", (rate) => scaled(rate, "FLOP/s"));
  return plot(across, up, (x, y) => [
    trace(corners.map((at) => [x(at), y(roof(at))])),
    ...points.map(([kind, rate]) => dot(x(intensity), y(rate), kind, `${kind}: ${scaled(rate, "FLOP/s")}`))]);
}
