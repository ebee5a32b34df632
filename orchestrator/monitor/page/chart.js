// One chart. All share a range of steps, a smoothing and a cursor, and only those on the screen are drawn.

const view = { zoom: null, smoothing: 0.3, visible: new Set() };
const MARGIN = { left: 52, right: 8, top: 6, bottom: 20 };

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

// Of the points in one column of pixels only the extremes are drawn, so a spike shows however long the run is.
function tracePath(pen, steps, values, x, y) {
  for (let i = 0; i < steps.length; ) {
    const column = Math.floor(x(steps[i]));
    let low = i, high = i;
    for (i++; i < steps.length && Math.floor(x(steps[i])) === column; i++) {
      if (values[i] < values[low]) low = i;
      if (values[i] > values[high]) high = i;
    }
    for (const at of low < high ? [low, high] : [high, low]) pen.lineTo(x(steps[at]), y(values[at]));
  }
}

const chartOfPlot = new WeakMap();
const onScreen = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) view.visible[isIntersecting ? "add" : "delete"](chartOfPlot.get(target));
  drawCharts();
}, { rootMargin: "200px" });

class Chart {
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

  // Each line's points in the range, with one more on each side.
  visiblePoints() {
    const [first, last] = stepRange();
    let below = [];
    return this.lines.map((line) => {
      const all = run.series.get(line.name);
      const start = Math.max(bisect(all.steps.length, (i) => all.steps[i] >= first) - 1, 0);
      const end = bisect(all.steps.length, (i) => all.steps[i] > last) + 1;
      const steps = all.steps.slice(start, end), raw = all.values.slice(start, end);
      const reach = Math.round((view.smoothing ** 2 * steps.length) / 10);
      let values = reach ? smoothed(raw, reach) : raw;
      if (this.isStacked) below = values = values.map((value, i) => value + (below[i] ?? 0));
      return { line, steps, values, raw: reach && !this.isStacked ? raw : null };
    });
  }

  valueRange(curves) {
    let low = this.isStacked ? 0 : Infinity, high = -Infinity;
    for (const curve of curves) {
      for (const value of curve.raw ?? curve.values) {
        low = Math.min(low, value);
        high = Math.max(high, value);
      }
    }
    const room = (high - low) * 0.06 || Math.abs(high) * 0.1 || 1;
    return [low >= 0 ? Math.max(low - room, 0) : low - room, high + room];
  }

  drawAxes(pen, x, y, [low, high]) {
    const { width, height } = this;
    pen.textAlign = "right";
    for (const tick of ticks(low, high, 4)) {
      pen.fillStyle = colour("line");
      pen.fillRect(MARGIN.left, Math.round(y(tick)), width - MARGIN.left - MARGIN.right, 1);
      pen.fillStyle = colour("faint");
      pen.fillText(this.format(tick, this.format === bytes ? 3 : 5), MARGIN.left - 6, y(tick), MARGIN.left - 6);
    }
    pen.textAlign = "center";
    for (const tick of ticks(...stepRange(), width / 90, 1)) {
      const label = whole(tick);
      pen.fillText(label, Math.min(x(tick), width - pen.measureText(label).width / 2), height - 7);
    }
  }

  drawEvents(pen, x) {
    const events = run.events.filter((event) => event.step > 0 && tookPlace(event));
    pen.beginPath();
    for (const { step } of events) {
      pen.moveTo(Math.round(x(step + 0.5)) + 0.5, MARGIN.top);
      pen.lineTo(Math.round(x(step + 0.5)) + 0.5, this.height - MARGIN.bottom);
    }
    pen.setLineDash([3, 4]);
    Object.assign(pen, { strokeStyle: colour("grey"), lineWidth: 1, globalAlpha: events.length > 20 ? 0.25 : 0.8 });
    pen.stroke();
    pen.setLineDash([]);
  }

  drawCurve(pen, { line, steps, values, raw }, x, y) {
    pen.strokeStyle = pen.fillStyle = colour(line.colour);
    for (const [points, globalAlpha, lineWidth] of [[raw, 0.25, 1], [values, 1, 1.75]]) {
      if (!points) continue;
      Object.assign(pen, { globalAlpha, lineWidth, lineJoin: "round" });
      pen.beginPath();
      tracePath(pen, steps, points, x, y);
      if (!this.isStacked) pen.stroke();
    }
    if (this.isStacked) {
      pen.lineTo(x(steps.at(-1)), y(0));
      pen.lineTo(x(steps[0]), y(0));
      pen.fill();
    }
    for (let i = 0; steps.length <= (this.isStacked ? 1 : 30) && i < steps.length; i++) {
      pen.beginPath();
      pen.arc(x(steps[i]), y(values[i]), 2.75, 0, 2 * Math.PI);
      pen.fill();
    }
  }

  draw() {
    const width = (this.width = this.plot.clientWidth), height = (this.height = this.plot.clientHeight);
    if (!width) return;
    const pen = penFor(this.canvas, width, height), curves = this.visiblePoints();
    const [low, high] = this.valueRange(curves), [first, last] = stepRange();
    const x = (this.x = (step) => MARGIN.left + ((step - first) / (last - first)) * (width - MARGIN.left - MARGIN.right));
    const y = (value) => MARGIN.top + ((high - value) / (high - low)) * (height - MARGIN.top - MARGIN.bottom);
    this.drawAxes(pen, x, y, [low, high]);
    pen.beginPath();
    pen.rect(MARGIN.left - 3, 0, width - MARGIN.left - MARGIN.right + 6, height - MARGIN.bottom + 3);
    pen.clip();
    for (const curve of this.isStacked ? curves.reverse() : curves) this.drawCurve(pen, curve, x, y);
    this.drawEvents(pen, x);
    this.point(this.pointedAt);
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
    this.cursor.hidden = step === undefined || !this.x;
    if (this.cursor.hidden) return;
    const ends = [this.x(step), this.x(this.dragFrom ?? step)];
    this.cursor.style.left = `${Math.min(...ends)}px`;
    this.cursor.style.width = `${Math.abs(ends[0] - ends[1])}px`;
  }

  stepAt(event) {
    const [first, last] = stepRange();
    const share = (event.clientX - this.plot.getBoundingClientRect().left - MARGIN.left) / (this.width - MARGIN.left - MARGIN.right);
    return Math.round(first + clamp(share, 0, 1) * (last - first));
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
