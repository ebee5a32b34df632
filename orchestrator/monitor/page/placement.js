// The view of which ranks hold which roles, and of each change to that.

const ROLE_COLOURS = new Map(Object.entries({
  rollout: "blue", reference: "teal", trainer: "orange", critic: "purple", teacher: "yellow", reward_model: "green",
}));
const EVENT_KINDS = new Map(Object.entries({
  start: ["started", "grey"], resume: ["resumed", "teal"], move: ["moved", "blue"], stay: ["declined", "grey"], refused: ["refused", "red"],
}));
const TRIGGERS = new Map(Object.entries({
  command: "by baton rescale", lengths: "lengths changed", speeds: "speeds changed", memory: "memory was short",
}));
const MOST_ROWS = 500, MEDIAN_STEPS = 10;

let chosenEvent = -1; // its index, or -1 for the placement that holds now

const poolsOf = (event) => Object.entries(event?.to ?? {}).filter(([, pool]) => pool?.ranks?.length);
const layoutOf = (pool) => `TP ${pool.tp} × DP ${pool.ranks.length / pool.tp}`;

function rankCell(tag, rank, ranks, properties, text) {
  const cell = make(tag, properties, text);
  Object.assign(cell.style, { left: `${(100 * rank) / ranks}%`, width: `${100 / ranks}%` });
  return cell;
}

function roleRow(role, pool, ranks, device) {
  const cells = pool.ranks.map((rank, member) => {
    const replica = Math.floor(member / pool.tp), shard = member % pool.tp;
    const words = `replica ${replica}${pool.tp > 1 ? `, shard ${shard}` : ""}`;
    return rankCell(replica % 2 ? "span.shard.odd" : "span.shard", rank, ranks, { title: `rank ${rank}: ${words}` },
      ranks <= 8 ? words : ranks <= 32 && String(replica));
  });
  return make("div.role", tinted(ROLE_COLOURS.get(role) ?? "grey"),
    make("div", {}, make("b", {}, role), make("small", {}, [layoutOf(pool), device].filter(Boolean).join(" on "))),
    make(ranks > 64 ? "div.ranks.dense" : "div.ranks", {}, cells));
}

function showRoles(event) {
  const launch = run.events.findLast((other) => other.launch && other.step <= event.step)?.launch ?? {};
  const used = new Set(poolsOf(event).flatMap(([, pool]) => pool.ranks));
  const ranks = [...used].reduce((most, rank) => Math.max(most, rank + 1), launch.ranks ?? 1);
  const numbers = ticks(0, ranks - 1, 24, 1).map((rank) => {
    const cell = rankCell("span", rank, ranks, {}, ranks <= 8 ? `rank ${rank}${used.has(rank) ? "" : ", spare"}` : String(rank));
    cell.style.overflow = "visible";
    return cell;
  });
  $("placement-title").textContent = tookPlace(event)
    ? `Placement from step ${whole(event.step + 1)} on`
    : `Placement that was not taken, after step ${whole(event.step)}`;
  update($("roles"),
    make("div.role", {}, make("div"), make("div.ranks.numbers", {}, numbers)),
    ...poolsOf(event).map(([role, pool]) => roleRow(role, pool, ranks, launch[role]?.device)));
}

// Only the roles that differ from before.
function describeChange(event, before) {
  const earlier = new Map(poolsOf(event.from ? { to: event.from } : before));
  const lines = poolsOf(event).flatMap(([role, pool]) => {
    const old = earlier.get(role);
    if (old?.tp === pool.tp && String(old.ranks) === String(pool.ranks)) return [];
    const change = !old ? layoutOf(pool) : layoutOf(old) === layoutOf(pool) ? "on other ranks" : `${layoutOf(old)} → ${layoutOf(pool)}`;
    return make("div", {}, swatch(ROLE_COLOURS.get(role) ?? "grey", `${role} `), make("span.faint", {}, change));
  });
  return [lines.length ? lines : make("span.faint", {}, "the same placement"), event.error && make("small", {}, String(event.error))].flat();
}

const costCell = (format, real, predicted) =>
  make("td.figure", {}, format(real), Number.isFinite(predicted) && make("small", {}, `predicted ${format(predicted)}`));

function eventRow(event, changes, shown) {
  const before = changes.findLast((other) => other.step <= event.step && run.events.indexOf(other) < run.events.indexOf(event));
  const next = changes.find((other) => other.step > event.step)?.step ?? Infinity;
  const since = changes.findLast((other) => other.step < event.step)?.step ?? 0;
  const stepBefore = medianOf("time/step", Math.max(event.step - MEDIAN_STEPS, since) + 1, event.step);
  const stepAfter = tookPlace(event) ? medianOf("time/step", event.step + 1, Math.min(event.step + MEDIAN_STEPS, next)) : NaN;
  const [kind, tint] = EVENT_KINDS.get(event.decision) ?? [String(event.decision), "grey"];
  const index = run.events.indexOf(event);
  const choose = () => {
    chosenEvent = event === changes.at(-1) ? -1 : index;
    showPlacement();
    $("transitions").querySelector("[aria-current=true]")?.focus();
  };
  return make("tr", { tabindex: 0, "aria-current": event === shown, onclick: choose, onkeydown: ({ key }) => key === "Enter" && choose() },
    make("td", {}, whole(event.step)),
    make("td", {}, make("span.pill", tinted(tint), kind), event.trigger && make("small", {}, TRIGGERS.get(event.trigger) ?? String(event.trigger))),
    make("td", {}, describeChange(event, before)),
    costCell(duration, event.cost?.seconds, event.price?.seconds),
    costCell(bytes, event.cost?.sent_bytes, event.price?.sent_bytes),
    costCell(duration, stepBefore, event.before?.["time/step"]),
    costCell(duration, stepAfter, event.after?.["time/step"]));
}

function showPlacement() {
  const changes = run.events.filter(tookPlace);
  const shown = run.events[chosenEvent] ?? changes.at(-1);
  if (shown) showRoles(shown);
  else $("roles").replaceChildren(make("div.empty", {}, "No launch has been logged."));
  $("stays-label").hidden = !run.events.some((event) => event.decision === "stay");
  const listed = run.events.filter((event) => event.decision !== "stay" || $("stays").checked).slice(-MOST_ROWS).reverse();
  const heads = ["After step", "Event", "Change", "Time to move", "Sent", "Step before", "Step after"];
  update($("transitions"),
    make("thead", {}, make("tr", {}, heads.map((head) => make("th", {}, head)))),
    make("tbody", {}, listed.map((event) => eventRow(event, changes, shown))));
}

$("stays").onchange = showPlacement;
