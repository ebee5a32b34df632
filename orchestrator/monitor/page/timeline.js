// The view of what each rank did, over time. Times are in microseconds.

const RANKS_A_PAGE = 16, CALL_LANES = 8, LABELS = 150, AXIS = 24;
const SPAN_COLOURS = new Map(Object.entries({
  rollout: "blue", reference: "teal", training: "orange", update: "red", sync: "purple", weights: "purple",
  evaluation: "yellow", rescale: "red", state: "red", step: "grey", recording: "grey", "start-up": "grey",
}));
const spanColour = (track, name) => (track === "environment" ? "green" : SPAN_COLOURS.get(name) ?? "yellow");

const timeline = {
  tracks: [], // { rank, track, spans, longest }
  rows: [], // those that are shown, with their places
  extent: [0, 1],
  window: null, // or null to follow the latest steps
  loadedAt: -Infinity,
};

function unpackTrack({ rank, track, spans: numbers }, names) {
  const spans = [];
  let began = 0, longest = 0, lanes = 1;
  for (let i = 0; i < numbers.length; i += 5) {
    const length = numbers[i + 1], lane = numbers[i + 2] % CALL_LANES;
    spans.push({ began: (began += numbers[i]), length, lane, name: names[numbers[i + 3]], amount: numbers[i + 4] });
    longest = Math.max(longest, length);
    lanes = Math.max(lanes, lane + 1);
  }
  return { rank, track, spans, longest, lanes };
}

async function loadTimeline() {
  timeline.loadedAt = performance.now();
  const data = await load("timeline"), names = [];
  for (const [name, index] of Object.entries(data.names)) names[index] = name;
  timeline.tracks = data.tracks.map((track) => unpackTrack(track, names));
  timeline.extent = timeline.tracks.reduce(([first, last], { spans }) =>
    [Math.min(first, spans[0].began), Math.max(last, spans.at(-1).began + spans.at(-1).length)], [Infinity, 0]);
  const pages = Math.ceil(((timeline.tracks.at(-1)?.rank ?? 0) + 1) / RANKS_A_PAGE), menu = $("timeline-ranks");
  while (menu.length < pages)
    menu.append(make("option", {}, `Ranks ${menu.length * RANKS_A_PAGE} to ${(menu.length + 1) * RANKS_A_PAGE - 1}`));
  menu.hidden = pages < 2;
}

const tracedSteps = () => timeline.tracks.find(({ track }) => track === "step")?.spans ?? [];

function around(first, last) {
  const end = last.began + last.length, room = (end - first.began) * 0.03;
  return [first.began - room, end + room];
}

function timeWindow() {
  const steps = tracedSteps();
  return timeline.window ?? (steps.length ? around(steps.at(-Math.min(steps.length, 3)), steps.at(-1)) : timeline.extent);
}

function arrangeRows() {
  const page = Math.max($("timeline-ranks").selectedIndex, 0);
  const shown = timeline.tracks.filter(({ rank, track }) => track === "step" || Math.floor(rank / RANKS_A_PAGE) === page);
  let bottom = AXIS;
  timeline.rows = shown.map((track, i) => {
    const opensRank = track.rank !== shown[i - 1]?.rank, top = bottom + (opensRank ? 14 : 4);
    const laneHeight = track.lanes > 1 ? Math.max(24 / track.lanes, 6) : 24;
    bottom = top + laneHeight * track.lanes;
    return { ...track, opensRank, top, bottom, laneHeight };
  });
  return bottom + 8;
}

function* spansWithin({ spans, longest }, first, last) {
  for (let i = bisect(spans.length, (at) => spans[at].began + longest >= first); i < spans.length && spans[i].began <= last; i++)
    if (spans[i].began + spans[i].length >= first) yield spans[i];
}

const spanLabel = (track, span) => (track === "step" ? `step ${whole(span.amount)}` : span.name);

function drawRow(pen, row, [first, last], width, legend) {
  const x = (time) => clamp(LABELS + ((time - first) / (last - first)) * (width - LABELS), LABELS, width);
  pen.fillStyle = colour("faint");
  pen.fillText(row.track, 62, row.top + 12);
  if (row.opensRank) {
    pen.fillStyle = colour("line");
    pen.fillRect(0, row.top - 7, width, 1);
    pen.fillStyle = colour("text");
    pen.fillText(`Rank ${row.rank}`, 0, row.top + 12);
  }
  const filled = new Float64Array(row.lanes); // up to here, so that spans within one pixel are drawn once
  for (const span of spansWithin(row, first, last)) {
    const left = x(span.began), right = x(span.began + span.length), top = row.top + span.lane * row.laneHeight;
    if (right < filled[span.lane]) continue;
    filled[span.lane] = Math.max(right, left + 1);
    const tint = spanColour(row.track, span.name);
    if (row.track !== "step") legend.set(row.track === "environment" ? "environment call" : span.name, tint);
    pen.fillStyle = colour(tint);
    pen.fillRect(left, top, right - left > 4 ? right - left - 1 : Math.max(right - left, 1), row.laneHeight - 1);
    const label = right - left > 30 && row.laneHeight >= 12 && spanLabel(row.track, span);
    if (!label || pen.measureText(label).width + 10 > right - left) continue;
    pen.fillStyle = colour("on-colour");
    pen.fillText(label, left + 5, top + row.laneHeight / 2);
  }
}

function drawTimeAxis(pen, [first, last], width, height) {
  for (const tick of ticks(0, last - first, width / 130)) {
    const left = Math.round(LABELS + (tick / (last - first)) * (width - LABELS));
    pen.fillStyle = colour("line");
    pen.fillRect(left, AXIS - 14, 1, height);
    pen.fillStyle = colour("faint");
    const label = tick ? `+${duration(tick / 1e6, 4)}` : new Date(first / 1e3).toLocaleTimeString();
    if (left + 4 + pen.measureText(label).width <= width) pen.fillText(label, left + 4, AXIS - 8);
  }
}

function describeTimeline() {
  const steps = tracedSteps(), calls = timeline.tracks.find(({ track }) => track === "environment");
  if (!timeline.tracks.length) return "There is no trace yet, or the job's log.trace_mb is 0.";
  const firstWithCalls = calls && steps.find((step) => step.began + step.length >= calls.spans[0].began);
  return [
    steps.length > 0 && `This holds steps ${whole(steps[0].amount)} to ${whole(steps.at(-1).amount)}`,
    firstWithCalls && firstWithCalls !== steps[0] && `, and environment calls from step ${whole(firstWithCalls.amount)} on`,
    steps.length > 0 && ". ",
    "For Perfetto: baton trace RUN --to trace.json",
  ].filter(Boolean).join("");
}

const drawTimeline = oncePerFrame(() => {
  const canvas = $("timeline-canvas"), width = canvas.clientWidth, height = arrangeRows(), legend = new Map();
  canvas.style.height = `${height}px`;
  const pen = penFor(canvas, width, height), shown = timeWindow();
  if (timeline.rows.length) drawTimeAxis(pen, shown, width, height);
  for (const row of timeline.rows) drawRow(pen, row, shown, width, legend);
  $("timeline-legend").replaceChildren(...[...legend].sort().map(([name, tint]) => swatch(tint, name)));
  $("timeline-note").textContent = describeTimeline();
});

function setTimeWindow(range) {
  timeline.window = range;
  drawTimeline();
}

function timeAt(event) {
  const [first, last] = timeWindow(), box = $("timeline-canvas").getBoundingClientRect();
  return first + ((event.clientX - box.left - LABELS) / (box.width - LABELS)) * (last - first);
}

function zoomTimeline(factor, centre) {
  const [first, last] = timeWindow(), at = centre ?? (first + last) / 2;
  const scale = clamp((last - first) * factor, 20, 1.2 * (timeline.extent[1] - timeline.extent[0])) / (last - first);
  setTimeWindow([at + (first - at) * scale, at + (last - at) * scale]);
}

function panTimeline(pixels) {
  const [first, last] = timeWindow(), half = (last - first) / 2;
  const shift = (pixels * (last - first)) / ($("timeline-canvas").clientWidth - LABELS);
  const centre = clamp(first + half + shift, ...timeline.extent);
  setTimeWindow([centre - half, centre + half]);
}

function hoverTimeline(event) {
  const row = timeline.rows.find(({ top, bottom }) => event.offsetY >= top && event.offsetY < bottom);
  const time = timeAt(event), slack = timeAt({ clientX: event.clientX + 2 }) - time;
  const lane = row && Math.floor((event.offsetY - row.top) / row.laneHeight);
  const near = row && event.offsetX >= LABELS ? [...spansWithin(row, time - slack, time + slack)].filter((span) => span.lane === lane) : [];
  const span = near.find(({ began, length }) => began <= time && time <= began + length) ?? near[0];
  if (!span) return hideTip();
  showTip(event, [
    [swatch(spanColour(row.track, span.name), spanLabel(row.track, span)), duration(span.length / 1e6)],
    [`rank ${row.rank}`, row.track],
    ...(row.track === "transfer" ? [["sent by all ranks", bytes(span.amount)]] : []),
    ...(row.track === "storage" ? [["of step", whole(span.amount)]] : []),
  ]);
}

async function showTimeline() {
  const isStale = embedded ? !timeline.tracks.length : performance.now() - timeline.loadedAt > 5000;
  drawTimeline();
  if (isStale && !timeline.window) await loadTimeline();
  drawTimeline();
}

Object.assign($("timeline-canvas"), {
  onpointerdown: (event) => event.target.setPointerCapture(event.pointerId),
  onpointermove: (event) => (event.buttons & 1 ? (hideTip(), panTimeline(-event.movementX)) : hoverTimeline(event)),
  onpointerleave: hideTip,
  ondblclick: (event) => zoomTimeline(1 / 3, timeAt(event)),
});
$("timeline-canvas").addEventListener("wheel", (event) => {
  if (event.ctrlKey || event.metaKey) zoomTimeline(Math.exp(clamp(event.deltaY, -50, 50) / 100), timeAt(event));
  else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) panTimeline(event.deltaX);
  else return;
  event.preventDefault();
}, { passive: false });
$("zoom-in").onclick = () => zoomTimeline(1 / 2);
$("zoom-out").onclick = () => zoomTimeline(2);
$("zoom-all").onclick = () => setTimeWindow(timeline.extent);
$("zoom-latest").onclick = () => setTimeWindow(null);
$("timeline-ranks").onchange = drawTimeline;
$("timeline-step").oninput = ({ target }) => {
  const step = tracedSteps().findLast(({ amount }) => amount === target.valueAsNumber);
  if (step || !target.value) setTimeWindow(step ? around(step, step) : null);
};
