// The view of samples, by reward.

const BINS = 20, SAMPLES_A_PAGE = 30;
const browser = { samples: null, isWhole: true, bin: null, shown: SAMPLES_A_PAGE, request: 0 };

const hasReward = (sample) => typeof sample.reward === "number";
const newestFirst = (a, b) => b.step - a.step;
const byReward = (sign) => (a, b) => hasReward(b) - hasReward(a) || sign * (a.reward - b.reward) || newestFirst(a, b);
const ORDERS = {
  best: byReward(-1),
  worst: byReward(1),
  newest: newestFirst,
  oldest: (a, b) => a.step - b.step,
  longest: (a, b) => b.tokens - a.tokens || newestFirst(a, b),
};

// Control characters, and those that turn the direction of writing, would hide text.
function visible(value) {
  const text = typeof value === "string" ? value : JSON.stringify(value ?? "", null, 1);
  return text.replace(/[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

const textBox = (label, text) => make("pre", { "data-label": label }, visible(text));
const rewardColour = (share) => `color-mix(in oklch, var(--green) ${Math.round(100 * share)}%, var(--red))`;

function conversation(messages) {
  const boxes = messages.map((message) => {
    const calls = message?.tool_calls ? [textBox("tool calls", message.tool_calls)] : [];
    return [textBox(String(message?.role), message?.content), ...calls];
  });
  return make("details", {}, make("summary", {}, `As ${messages.length} messages`), boxes.flat());
}

function sampleCard(sample, share) {
  const parts = Object.entries(sample.rewards ?? {});
  const facts = [
    `step ${whole(sample.step)}`,
    typeof sample.advantage === "number" && `advantage ${number(sample.advantage, 3)}`,
    `${sample.tokens} tokens${sample.ending === "length" ? ", cut at the limit" : ""}`,
    ...(parts.length > 1 ? parts.map(([name, value]) => `${name} ${number(value, 3)}`) : []),
    `episode ${sample.episode}`,
  ];
  const failures = Object.entries(sample.failures ?? {}).map(([name, cause]) => textBox(`${name} failed`, cause));
  const reward = hasReward(sample)
    ? make("span.pill", { "--colour": rewardColour(share(sample.reward)) }, `reward ${number(sample.reward)}`)
    : make("span.pill", {}, "no reward");
  return make("article.card.sample", {},
    make("div.facts", {}, reward, facts.map((fact) => fact && make("span", {}, fact))),
    make("div.texts", {}, textBox("prompt", sample.prompt), textBox("completion", sample.completion), failures),
    Array.isArray(sample.messages) && conversation(sample.messages));
}

function showHistogram(samples, binOf, [low, high]) {
  const counts = new Array(BINS).fill(0), edge = (bin) => number(low + ((high - low) * bin) / BINS, 3);
  for (const sample of samples) if (hasReward(sample)) counts[binOf(sample)]++;
  $("histogram").replaceChildren(...counts.map((count, bin) => {
    const words = `${whole(count)} with a reward from ${edge(bin)} to ${edge(bin + 1)}`;
    return make("button", {
      "--height": `${count ? Math.max((100 * count) / Math.max(...counts), 3) : 0}%`,
      "--colour": rewardColour(bin / (BINS - 1)),
      "aria-pressed": bin === browser.bin,
      "aria-label": words,
      title: words,
      onclick: () => { browser.bin = bin === browser.bin ? null : bin; listFromTop(); },
    });
  }));
  $("histogram-axis").replaceChildren(...[edge(0), "reward: choose a bar to see its samples", edge(BINS)].map((text) => make("span", {}, text)));
}

const wantedSteps = () => ({
  from: Math.max(Math.floor($("first-step").value), 0),
  to: $("last-step").value ? Math.max(Math.floor($("last-step").value), 0) : 2 ** 31 - 1,
});

function listSamples() {
  const { from, to } = wantedSteps(), wanted = $("sample-filter").value.toLowerCase();
  const inSteps = (browser.samples ?? []).filter(({ step }) => step >= from && step <= to);
  const range = inSteps.filter(hasReward).reduce(([low, high], { reward }) => [Math.min(low, reward), Math.max(high, reward)], [Infinity, -Infinity]);
  const share = (reward) => (range[1] > range[0] ? (reward - range[0]) / (range[1] - range[0]) : 0.5);
  const binOf = (sample) => (hasReward(sample) ? Math.min(Math.floor(share(sample.reward) * BINS), BINS - 1) : -1);
  const found = inSteps.filter((sample) => !wanted || `${sample.prompt}\n${sample.completion}`.toLowerCase().includes(wanted));
  showHistogram(found, binOf, range);
  const listed = found.filter((sample) => browser.bin === null || binOf(sample) === browser.bin).sort(ORDERS[$("sample-order").value]);
  const advice = embedded ? "baton metrics RUN --log samples prints all" : "choose fewer steps to see all";
  $("sample-count").textContent = browser.refusal ?? `${whole(listed.length)} of ${whole(inSteps.length)} samples` +
    (browser.isWhole ? "" : `, taken evenly from a larger log: ${advice}`);
  $("sample-list").replaceChildren(...listed.slice(0, browser.shown).map((sample) => sampleCard(sample, share)));
  $("more-samples").hidden = listed.length <= browser.shown;
}

function listFromTop() {
  browser.shown = SAMPLES_A_PAGE;
  listSamples();
}

async function loadSamples() {
  const request = ++browser.request, data = await load($("sample-log").value, wantedSteps());
  if (request !== browser.request) return; // a later wish has overtaken it
  Object.assign(browser, { samples: data.samples, isWhole: data.is_whole, refusal: data.refusal, bin: null });
  listFromTop();
}

// A list that someone is reading does not change under them.
async function showSamples() {
  if (!browser.samples?.length) await loadSamples();
}

// If the job has ended, what is at hand can still be narrowed.
const reloadSamples = () => loadSamples().catch(listFromTop);
for (const id of ["sample-log", "first-step", "last-step"]) $(id).onchange = reloadSamples;
$("sample-order").onchange = $("sample-filter").oninput = listFromTop;
$("sample-refresh").hidden = Boolean(embedded);
$("sample-refresh").onclick = reloadSamples;
$("more-samples").onclick = () => {
  browser.shown += SAMPLES_A_PAGE;
  listSamples();
};
