// One chart, which Chart.js draws. All share a range of steps, a smoothing and a cursor, and only those on the screen are drawn.

const view = { zoom: null, smoothing: 0.3, visible: new Set() };

const stepRange = () => view.zoom ?? [0, Math.max(run.step, 1)];
const drawCharts = oncePerFrame(() => view.visible.forEach((chart) => chart.draw()));

function zoomCharts(range) {
  view.zoom = range;
  $("all-steps").hidden = !range;
  if (range) $("all-steps").textContent = `Steps ${whole(range[0])} to ${whole(range[1])}  ×`;
  drawCharts();
}

function formatterOf(name) {
  if (/bytes$/.test(name)) return bytes;
  if (/^time\/floor_share\/|fraction$/.test(name)) return (value, digits = 3) => `${number(100 * value, digits)}%`;
  return /^time\/|^eval\/time$/.test(name) ? duration : number;
}

// A mean over a window that is centred on each point, so that the curve does not lag.
function smoothed(values, reach) {
  const sums = new Float64Array(values.length + 1);
  values.forEach((value, i) => (sums[i + 1] = sums[i] + value));
  return values.map((_, i) => {
    const first = Math.max(i - reach, 0), end = Math.min(i + reach + 1, values.length);
    return (sums[end] - sums[first]) / (end - first);
  });
}

// Dashed lines where the job moved or resumed.
const eventLines = {
  id: "events",
  afterDatasetsDraw({ ctx: pen, chartArea: { left, right, top, bottom }, scales }) {
    const places = run.events.filter((event) => event.step > 0 && tookPlace(event))
      .map(({ step }) => Math.round(scales.x.getPixelForValue(step + 0.5))).filter((x) => x >= left && x <= right);
    pen.save();
    Object.assign(pen, { strokeStyle: colour("grey"), lineWidth: 1, globalAlpha: places.length > 20 ? 0.25 : 0.8 });
    pen.setLineDash([3, 4]);
    pen.stroke(new Path2D(places.map((x) => `M${x + 0.5} ${top}V${bottom}`).join("")));
    pen.restore();
  },
};

const chartOfPlot = new WeakMap();
const onScreen = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) view.visible[isIntersecting ? "add" : "delete"](chartOfPlot.get(target));
  drawCharts();
}, { rootMargin: "200px" });

class Plot {
  // Each line is { name, label, colour }.
  constructor({ title, lines, isStacked }) {
    Object.assign(this, { lines, isStacked, format: formatterOf(lines[0].name) });
    this.canvas = make("canvas", { role: "img", "aria-label": `${title}, by step` });
    this.cursor = make("div.cursor", { hidden: "" });
    this.value = make("output");
    this.plot = make("div.plot", {
      onpointerdown: (event) => this.beginDrag(event),
      onpointermove: (event) => this.hover(event),
      onpointerup: (event) => this.endDrag(event),
      onpointercancel: () => (this.dragFrom = undefined),
      onpointerleave: () => { hideTip(); view.visible.forEach((chart) => chart.point(undefined)); },
      ondblclick: () => zoomCharts(null),
    }, this.canvas, this.cursor);
    const meaning = meaningOf(lines[0].name);
    const legend = lines.length > 1 ? lines.map((line) => swatch(line.colour, line.label)) : make("span.meaning", { title: meaning }, meaning);
    this.node = make("div.card.chart", { "data-metric": lines[0].name },
      make("h3", {}, make("span", { title }, title), this.value), make("div.legend", {}, legend), this.plot);
    chartOfPlot.set(this.plot, this);
    onScreen.observe(this.plot);
  }

  // Each line's points in the range, with one more on each side. A smoothed line has the raw one behind it.
  datasets() {
    const [first, last] = stepRange();
    let below = [];
    return this.lines.flatMap((line) => {
      const all = run.series.get(line.name), tint = colour(line.colour);
      const start = Math.max(bisect(all.steps.length, (i) => all.steps[i] >= first) - 1, 0);
      const end = bisect(all.steps.length, (i) => all.steps[i] > last) + 1;
      const steps = all.steps.slice(start, end), raw = all.values.slice(start, end);
      const reach = Math.round((view.smoothing ** 2 * steps.length) / 10);
      const points = (values) => values.map((y, i) => ({ x: steps[i], y }));
      let values = reach ? smoothed(raw, reach) : raw;
      // Chart.js cannot stack lines that it has decimated, since each keeps other steps.
      if (this.isStacked) below = values = values.map((value, i) => value + (below[i] ?? 0));
      const curve = {
        data: points(values), borderColor: tint, backgroundColor: tint, borderWidth: 1.75,
        pointRadius: steps.length <= 30 ? 2 : 0, fill: this.isStacked,
      };
      return reach && !this.isStacked ? [curve, { data: points(raw), borderColor: `${tint}40`, borderWidth: 1, pointRadius: 0 }] : [curve];
    });
  }

  draw() {
    if (!this.plot.clientWidth) return;
    const [min, max] = stepRange(), label = { color: colour("faint"), font: { size: 11 }, includeBounds: false };
    const x = { type: "linear", min, max, grid: { display: false, drawBorder: false },
      ticks: { ...label, maxTicksLimit: 6, maxRotation: 0, precision: 0, callback: whole } };
    const y = { beginAtZero: this.isStacked, grid: { color: colour("line"), drawBorder: false, drawTicks: false },
      ticks: { ...label, maxTicksLimit: 6, padding: 6, callback: (value) => this.format(value, this.format === bytes ? 3 : 5) } };
    // Decimation keeps the extremes of each column of pixels, so a spike shows however long the run is.
    const options = { scales: { x, y }, parsing: false, animation: false, events: [], maintainAspectRatio: false,
      elements: { line: { borderJoinStyle: "round" } }, plugins: { legend: false, decimation: { enabled: true } } };
    this.chart ??= new Chart(this.canvas, { type: "line", options, plugins: [eventLines] });
    Object.assign(this.chart, { options, data: { datasets: this.datasets() } }).update();
    this.point(this.pointedAt);
  }

  x(step) {
    return this.chart.scales.x.getPixelForValue(step);
  }

  // Each line's point that is nearest to a step.
  nearest(step) {
    return this.lines.map((line) => {
      const { steps, values } = run.series.get(line.name);
      const at = bisect(steps.length - 1, (i) => steps[i] + steps[i + 1] >= 2 * step);
      return { line, step: steps[at], value: values[at] };
    });
  }

  // Puts the cursor on a step, or with `undefined` takes it away.
  point(step) {
    this.pointedAt = step;
    const values = this.nearest(step ?? stepRange()[1]).map(({ value }) => value);
    this.value.textContent = this.format(this.isStacked ? values.reduce((a, b) => a + b) : values[0]);
    this.cursor.hidden = step === undefined || !this.chart;
    if (this.cursor.hidden) return;
    const ends = [this.x(step), this.x(this.dragFrom ?? step)];
    this.cursor.style.left = `${Math.min(...ends)}px`;
    this.cursor.style.width = `${Math.abs(ends[0] - ends[1])}px`;
  }

  stepAt(event) {
    const step = this.chart.scales.x.getValueForPixel(event.clientX - this.plot.getBoundingClientRect().left);
    return Math.round(clamp(step, ...stepRange()));
  }

  hover(event) {
    const step = this.stepAt(event);
    view.visible.forEach((chart) => chart.point(step));
    showTip(event, [["step", whole(step)], ...this.nearest(step).map((point) => [
      swatch(point.line.colour, point.line.label + (point.step === step ? "" : `, at ${whole(point.step)}`)),
      this.format(point.value, 5),
    ])]);
  }

  beginDrag(event) {
    if (event.button !== 0) return;
    this.dragFrom = this.stepAt(event);
    this.plot.setPointerCapture(event.pointerId);
  }

  endDrag(event) {
    const ends = [this.stepAt(event), this.dragFrom ?? this.stepAt(event)].sort((a, b) => a - b);
    this.dragFrom = undefined;
    if (this.x(ends[1]) - this.x(ends[0]) > 6) zoomCharts(ends);
  }
}
