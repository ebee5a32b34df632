// The header, the choice of view and of theme, and the loop that follows a live job.

const VIEWS = new Map(Object.entries({ curves: showCurves, timeline: showTimeline, placement: showPlacement, samples: showSamples }));
const POLL_MILLISECONDS = 2000;

const currentView = () => (VIEWS.has(location.hash.slice(1)) ? location.hash.slice(1) : "curves");

function showState(isReachable) {
  const [text, tint] = embedded ? ["report", "grey"] : isReachable ? ["live", "green"] : ["not running", "orange"];
  $("state").textContent = text;
  $("state").style.setProperty("--colour", `var(--${tint})`);
  $("state").title = isReachable ? "" : "This page goes on if the job does. For a run that has ended: baton report RUN --to FILE.html";
  const step = Math.max(run.step, 0), left = (run.steps - step) * medianOf("time/step", step - 19, step);
  $("name").textContent = run.name || "Baton";
  $("progress").textContent = `step ${whole(step)}${run.steps ? ` of ${whole(run.steps)}` : ""}` +
    (!embedded && isReachable && left > 0 ? `, about ${duration(left, 2)} left` : "");
  $("bar").style.width = `${run.steps ? Math.min((100 * step) / run.steps, 100) : 0}%`;
  document.title = `${run.name} · ${whole(step)} · Baton`;
}

// A failed request means that the job has gone. Anything else is a fault of the page's.
function noteFailure(error) {
  if (embedded || !/fetch|load failed|network|timed out|abort/i.test(error.message)) reportError(error);
  else showState(false);
}

async function showView() {
  for (const name of VIEWS.keys()) $(`${name}-view`).hidden = name !== currentView();
  for (const link of document.querySelectorAll("nav a")) link.setAttribute("aria-current", link.hash === `#${currentView()}`);
  try {
    await VIEWS.get(currentView())();
  } catch (error) {
    noteFailure(error);
  }
}

async function follow() {
  try {
    const isNew = await refreshRun();
    showState(true);
    if (isNew || currentView() === "timeline") await showView();
  } catch (error) {
    noteFailure(error);
  }
  if (!embedded) setTimeout(() => requestAnimationFrame(follow), POLL_MILLISECONDS); // a hidden tab gets no frames
}

// A browser may deny storage to a file.
function remembered(theme) {
  try {
    if (theme) localStorage.setItem("baton-theme", theme);
    return localStorage.getItem("baton-theme");
  } catch {
    return theme;
  }
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
function applyTheme(theme) {
  document.documentElement.dataset.theme = remembered(theme) ?? (prefersDark.matches ? "dark" : "light");
  colours.clear();
  drawCharts();
  drawTimeline();
}

prefersDark.onchange = () => applyTheme();
$("theme").onclick = () => applyTheme(document.documentElement.dataset.theme === "dark" ? "light" : "dark");
onhashchange = () => { hideTip(); showView(); };
onresize = () => { drawCharts(); drawTimeline(); };
applyTheme();
follow();
