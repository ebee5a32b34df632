// The run's data: from this file if it is a report, and otherwise from the job. page.c describes it.

const embedded = JSON.parse($("data").textContent);

async function load(part, query = {}) {
  if (embedded) return embedded[part];
  const answer = await fetch(`data/${part}?${new URLSearchParams(query)}`, { signal: AbortSignal.timeout(60000) });
  if (answer.status === 403 && part.endsWith("samples")) return { samples: [], refusal: await answer.text() };
  if (!answer.ok) throw new Error(await answer.text());
  return answer.json();
}

const run = {
  name: "",
  steps: 0,
  events: [], // launches and the planner's decisions, in order
  series: new Map(), // for each metric: { steps, values }
  step: -1, // the newest
  offset: 0,
  stamp: {},
};

const latest = (name) => run.series.get(name)?.values.at(-1);

function addCurves({ columns, offset }) {
  const steps = columns.step ?? [];
  for (const [name, values] of Object.entries(columns)) {
    if (name === "step" || name === "unix_time") continue;
    if (!run.series.has(name)) run.series.set(name, { steps: [], values: [] });
    const series = run.series.get(name);
    values.forEach((value, row) => {
      if (value === null || steps[row] <= run.step) return;
      series.steps.push(steps[row]);
      series.values.push(value);
    });
  }
  run.step = Math.max(run.step, steps.at(-1) ?? -1);
  run.offset = offset;
}

// The median of a metric over the steps from `first` to `last`.
function medianOf(name, first, last) {
  const { steps = [], values = [] } = run.series.get(name) ?? {};
  const index = (step) => bisect(steps.length, (i) => steps[i] >= step);
  const sorted = values.slice(index(first), index(last + 1)).sort((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

// A launch that a later one went back before has left nothing in the curves.
function orderEvents(launches, decisions) {
  const kept = launches.filter((launch, i) =>
    launches.slice(i + 1).every((later) => later.step > 0 && later.step >= launch.step));
  const roles = (launch) => Object.fromEntries(Object.entries(launch).filter(([, value]) => value?.ranks));
  const starts = kept.map((launch) => ({
    step: launch.step,
    decision: launch.step ? "resume" : "start",
    to: roles(launch),
    launch,
  }));
  return [...decisions, ...starts].sort((a, b) => a.step - b.step);
}

const tookPlace = (event) => event.decision !== "stay" && event.decision !== "refused";

// True if there is anything new. After a relaunch all is read again, since steps may have been redone.
async function refreshRun() {
  const stamp = embedded ? { launch: "report" } : await load("stamp");
  const isNewLaunch = stamp.launch !== run.stamp.launch;
  const facts = isNewLaunch || stamp.decisions !== run.stamp.decisions ? await load("run") : null;
  const curves = await load("curves", { from: isNewLaunch ? 0 : run.offset });
  if (isNewLaunch) Object.assign(run, { series: new Map(), step: -1 });
  if (facts) Object.assign(run, { name: facts.name, steps: facts.steps, events: orderEvents(facts.launches, facts.decisions) });
  const before = run.step;
  addCurves(curves);
  run.stamp = stamp;
  return Boolean(facts) || run.step !== before;
}

// From the manual's tables, in which a name's capitals stand for what users choose.
const meanings = [...$("meanings").textContent.matchAll(/^\| (`.*?`) \| (.*) \|$/gm)].flatMap(([, names, text]) =>
  names.split(", ").map((name) => ({
    isGeneric: name === "`eval/METRIC`",
    pattern: new RegExp(`^${name.slice(1, -1).replace(/[A-Z]+/g, ".+")}$`),
    text: text.replace(/\[(.*?)\]\(.*?\)/g, "$1").replaceAll("`", ""),
  })));

function meaningOf(name) {
  const { isGeneric, text = "" } = meanings.find(({ pattern }) => pattern.test(name)) ?? {};
  const inTraining = isGeneric && meaningOf(name.slice("eval/".length));
  return inTraining ? `Held out: ${inTraining[0].toLowerCase()}${inTraining.slice(1)}` : text;
}
