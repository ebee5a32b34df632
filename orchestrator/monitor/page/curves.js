// The view of curves: the headline figures, an overview, and then every metric in its group.

const PHASES = [["rollout", "blue"], ["reference", "teal"], ["train", "orange"], ["sync", "purple"]];
const phaseLines = (prefix) => PHASES.map(([label, colour]) => ({ name: prefix + label, label, colour }));
const plainChart = (name, title = name) => ({ title, lines: [{ name, label: name, colour: "blue" }] });
const withEvaluation = (name, title) => ({
  title,
  lines: [{ name, label: "training", colour: "blue" }, { name: `eval/${name}`, label: "evaluation", colour: "orange" }],
});

const OVERVIEW = [
  withEvaluation("reward/mean", "Reward"),
  plainChart("kl", "KL to the reference"),
  plainChart("teacher/kl", "KL to the teacher"),
  plainChart("entropy", "Entropy"),
  withEvaluation("length/mean", "Completion length"),
  withEvaluation("loss", "Loss"),
  plainChart("grad_norm", "Gradient norm"),
  { title: "Time of a step", lines: phaseLines("time/"), isStacked: true },
  { title: "Share of the floor", lines: phaseLines("time/floor_share/") },
  plainChart("tokens_per_second", "Tokens a second"),
];

// A metric is in the first group that matches it.
const GROUPS = [
  ["Rewards", /^(rewards?|reward_model|env)\//],
  ["Evaluation", /^eval\//],
  ["Sampling", /^(length\/|tokens$|rollout\/(?!tp$)|stale\/|turns\/|tools\/)/],
  ["Time", /^(time\/|tokens_per_second)/],
  ["System", /^(gpu\/|sync\/|workers$)|\/tp$/],
  ["Learning", /^/],
];
const groupOf = (name) => GROUPS.find(([, pattern]) => pattern.test(name))[0];

// A flat line says no more than its value does.
function isConstant(name) {
  const { values } = run.series.get(name);
  return values.length > 2 && values.every((value) => value === values[0]);
}

function chartGroup(title, charts, constants = []) {
  if (!charts.length && !constants.length) return null;
  const chips = constants.map((name) =>
    make("span", { title: `At every step. ${meaningOf(name)}` }, name, make("b", {}, formatterOf(name)(latest(name)))));
  const body = [make("div.grid", {}, charts.map((chart) => new Plot(chart).node)), chips.length > 0 && make("div.constants", {}, chips)];
  return title ? make("details", { open: "" }, make("summary", {}, title), body) : make("div", {}, body);
}

let shownCharts = null;
function arrangeCharts() {
  const wanted = $("curve-filter").value.trim().toLowerCase();
  const names = [...run.series.keys()].filter((name) => run.series.get(name).steps.length && name.toLowerCase().includes(wanted));
  const constants = names.filter(isConstant), varying = names.filter((name) => !constants.includes(name));
  const key = JSON.stringify([wanted, varying, constants]);
  if (key === shownCharts) return;
  shownCharts = key;
  onScreen.disconnect();
  view.visible.clear();
  Object.values(Chart.instances).forEach((chart) => chart.destroy());
  const overview = OVERVIEW
    .map((chart) => ({ ...chart, lines: chart.lines.filter((line) => names.includes(line.name)) }))
    .filter((chart) => !wanted && chart.lines.some((line) => varying.includes(line.name)));
  const inGroup = (title, list) => list.filter((name) => groupOf(name) === title);
  const groups = [chartGroup("", overview), ...GROUPS.map(([title]) =>
    chartGroup(title, inGroup(title, varying).map((name) => plainChart(name)), inGroup(title, constants)))].filter(Boolean);
  const nothing = make("div.empty", {}, wanted ? "No metric has such a name." : "There is no step yet.");
  $("charts").replaceChildren(...(groups.length ? groups : [nothing]));
}

function tile(label, name, remark) {
  const value = latest(name);
  return value !== undefined && make("div.card", { title: meaningOf(name) },
    make("span.faint", {}, label), make("b", {}, formatterOf(name)(value, 3)), make("span.faint", {}, remark(name)));
}

function showTiles() {
  const total = (name) => (run.series.get(name)?.values ?? []).reduce((a, b) => a + b, 0);
  const fromFirst = (name) => `from ${number(run.series.get(name).values[0], 3)}`;
  $("tiles").replaceChildren(...[
    tile("Reward", "reward/mean", fromFirst) || tile("Loss", "loss", fromFirst),
    tile("Evaluation", "eval/reward/mean", fromFirst) || tile("Evaluation loss", "eval/loss", fromFirst),
    tile("Time of a step", "time/step", (name) => `${duration(total(name))} in all`),
    tile("Tokens a second", "tokens_per_second", () => `${number(total("tokens"), 3)} in all`),
    tile("Workers", "workers", () => ["rollout", "trainer"].map((role) => `${role}\xa0TP\xa0${latest(`${role}/tp`) ?? UNKNOWN}`).join(", ")),
    tile("GPU power, W", "gpu/power_watts", () => `${number(total("gpu/energy_joules") / 3.6e6, 3)} kWh in all`),
  ].filter(Boolean));
}

function showCurves() {
  showTiles();
  arrangeCharts();
  drawCharts();
}

$("curve-filter").oninput = arrangeCharts;
$("all-steps").onclick = () => zoomCharts(null);
$("smoothing").oninput = () => {
  view.smoothing = $("smoothing").value / 100;
  drawCharts();
};
