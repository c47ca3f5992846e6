// The overview; or one verdict, when the address ends in #KEY.
import { element, marks, percent, scaled, strategyText, table, tiles, time, times } from "./elements.js";
import { progressPlot, rooflinePlot, trialsPlot } from "./plots.js";

const part = (id) => document.getElementById(id);
const show = (id, ...nodes) => part(id).replaceChildren(...nodes);
const token = new URLSearchParams(location.search).get("token") ?? "";
const section = (heading, ...content) => element("section", {}, element("h2", {}, heading), ...content);
const rate = (hits, misses) => (+hits + +misses > 0 ? `${Math.round((100 * hits) / (+hits + +misses))}%` : "–");

class Refused extends Error {}

async function ask(path, query = {}) {
  const response = await fetch(`api/${path}?${new URLSearchParams({ ...query, token })}`);
  if (response.status === 401) throw new Refused();
  return response.json();
}

function showStatus({ stats, activity }) {
  const problem = stats.storeProblem || stats.fleetProblem;
  part("state").className = problem ? "bad" : "";
  show("state", problem || [stats.frozen && "frozen", stats.fleet && `sharing through ${stats.fleet}`].filter(Boolean).join(", "));
  const total = (field) => stats.operations.reduce((sum, row) => sum + row[field], 0);
  show("totals", ...tiles({
    "Verdicts": stats.verdicts, "Hit rate": rate(stats.hits, stats.misses), "Tunes": stats.tunes,
    "Spent tuning": time(1e6 * total("tuneSeconds")), "Tuning avoided": time(1e6 * total("savedSeconds")),
    "Run time gained": time(1e6 * total("gainedSeconds")),
    "Store": scaled(+stats.storeBytes, "B"),
  }));
  show("devices", table(["Device…", "Model…", "State", "Free", "Memory"], activity.devices.map((device) => [
    device.id, device.model, device.throttled ? "throttled" : { true: "busy", false: "idle" }[device.busy] ?? "–",
    scaled(+device.freeBytes, "B"), scaled(+device.memoryBytes, "B")])));
  show("tunes", table(["Problem…", "Device…", "State", "Candidates", "Time", "Asked by…"], activity.tunes.map((tune) => [
    tune.label || "(a user's own)", tune.device, tune.state, tune.planned ? `${tune.tried} of ${tune.planned}` : "–",
    time(1e6 * tune.seconds), tune.requestedBy]), "None."));
  show("operations", table(["Operation…", "Device…", "Calls", "Hit rate", "Mean time", "Traffic", "Arithmetic", "Of the limit", "Gain"],
    stats.operations.map((row) => [
      row.operation, row.device, +row.hits + +row.misses, rate(row.hits, row.misses), time(row.meanTimeUs),
      scaled(row.bytesPerSecond, "B/s"), scaled(row.operationsPerSecond, "FLOP/s"), percent(row.percentOfLimit), times(row.gain)]),
    "Nothing has been asked yet."));
}

async function search() {
  const q = part("search").value;
  const { matches, verdicts } = await ask("verdicts", { q });
  if (q !== part("search").value) return;
  show("matches", matches > verdicts.length ? `the newest ${verdicts.length} of ${matches}` : matches);
  show("verdicts", table(["Problem…", "Device…", "Winner…", "Time", "Gain", "Marks"], verdicts.map((verdict) => [
    element("a", { href: `#${verdict.key.id}` }, verdict.label), verdict.key.environment.model,
    strategyText(verdict.ranking[0].strategy), time(verdict.ranking[0].timeUs),
    times(verdict.defaultTimeUs / verdict.ranking[0].timeUs), marks(verdict)]), "None."));
}

function trialsOf({ verdict, trials }) {
  const kinds = { [strategyText(verdict.defaultStrategy)]: "default", [strategyText(verdict.ranking[0].strategy)]: "winner" };
  return trials.map(({ strategy, samplesUs, failure }) => {
    const text = strategyText(strategy);
    const samples = [...samplesUs].sort((a, b) => a - b);
    const median = (samples[(samples.length - 1) >> 1] + samples[samples.length >> 1]) / 2 || Infinity;
    return { text, samples, median, failure, kind: Object.hasOwn(kinds, text) ? kinds[text] : "other" };
  }).sort((a, b) => a.median - b.median || 0);
}

function showVerdict(entry) {
  if (!entry) return show("verdict", section("No verdict has this key"));
  const { verdict } = entry;
  const winner = verdict.ranking[0];
  const trials = trialsOf(entry);
  const legend = () => element("small", {}, element("span", { class: "winner" }, "● winner "), element("span", { class: "default" }, "● default"));
  show("verdict",
    section(verdict.label, element("div", {}, `${strategyText(winner.strategy)}: ${verdict.pin ? `pinned by ${verdict.pin.by}` : verdict.whyWon}`),
      element("small", {}, [verdict.key.environment.model, `measured on ${verdict.origin.node}`, `revision ${verdict.revision}`, marks(verdict)].filter(Boolean).join(" · "))),
    element("div", { class: "tiles" }, ...tiles({
      "Time": time(winner.timeUs), "Gain over the default": times(verdict.defaultTimeUs / winner.timeUs),
      "Of the limit": percent((100 * verdict.limitUs) / winner.timeUs), "Candidates": verdict.trials,
      "Tune": time(1e6 * verdict.tuneSeconds),
    })),
    element("div", { class: "plots" },
      section("Trials", trialsPlot(trials), legend()),
      section("The best so far", progressPlot(verdict), element("small", {}, verdict.whyStopped)),
      section("Roofline", rooflinePlot(verdict), legend())),
    section("Every trial", table(["Strategy…", "Time", "Samples", "Outcome…"], trials.map(({ text, kind, median, samples, failure }) => [
      text, failure ? "–" : time(median), samples.length, failure?.cause ?? (kind === "other" ? "" : kind)]), "None is stored.")));
}

async function route() {
  const key = location.hash.slice(1);
  if (key) showVerdict(await ask("verdict", { key }));
  part("overview").hidden = Boolean(key);
  part("verdict").hidden = !key;
}

// The list is read again only when the store is likely to have changed.
async function refresh(seen) {
  try {
    const status = await ask("status");
    showStatus(status);
    const now = ["verdicts", "trials", "received", "queued"].map((field) => status.stats[field]).join();
    if (now !== seen) await search();
    seen = now;
  } catch (error) {
    part("state").className = "bad";
    show("state", error instanceof Refused ? "this needs the daemon's token: open the address that `hone stats` shows" : "the daemon does not answer");
  }
  setTimeout(refresh, 2000, seen);
}

part("search").addEventListener("input", search);
addEventListener("hashchange", route);
route();
refresh();
