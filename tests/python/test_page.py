"""The page in headless Chromium: live, as a report, and with a long run."""

import json
import math
import random
import urllib.parse

import pytest
from browser import start_browser
from jobs import write_rows
from live_jobs import LiveJob
from watched_jobs import REWARD, SPELT_OUT, curves_of, url_of, write_watched_job

REWARD_CHART = ".chart[data-metric='reward/mean']"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with start_browser(tmp_path_factory.mktemp("profile")) as browser:
        yield browser


def open_report(baton, browser, folder):
    baton.call("report", folder, "--to", folder / "report.html")
    browser.open((folder / "report.html").as_uri())


def go_to(browser, view):
    browser.click(f"nav a[href='#{view}']")
    browser.wait(f"!document.getElementById('{view}-view').hidden")


def pixels_of(browser, canvas, colour):
    """How many of a canvas's pixels have one of the theme's colours."""
    return browser.value(f"""(canvas => {{
        const wanted = colour('{colour}').match(/\\w\\w/g).map(digits => parseInt(digits, 16));
        const {{ data }} = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
        return data.filter((_, at) => at % 4 == 0 && wanted.every((part, i) => data[at + i] == part)).length;
    }})(document.querySelector({canvas!r}))""")


def tour(browser):
    """Looks at each view of a job that has had two workers and then one."""
    go_to(browser, "curves")
    assert pixels_of(browser, f"{REWARD_CHART} canvas", "blue") > 50
    assert f"rewards/{REWARD}" in browser.texts(".chart h3 span")
    assert browser.texts(".chart[data-metric=entropy] .meaning")[0].startswith("The policy's mean entropy")
    assert browser.value("meaningOf('eval/length/max')") == "Held out: the length of the longest completion"

    go_to(browser, "timeline")
    browser.wait("timeline.tracks.some(track => track.rank == 1)")
    browser.click("#zoom-all")
    assert {"rollout", "training", "environment call"} <= set(browser.texts("#timeline-legend span"))
    assert pixels_of(browser, "#timeline-canvas", "orange") > 50

    go_to(browser, "placement")
    assert browser.texts("#roles .numbers span") == ["rank 0", "rank 1, spare"]
    (moved,) = browser.texts("#transitions tbody tr:has(td:nth-child(4) small)")
    assert "by baton rescale" in moved and "TP 1 × DP 2 → TP 1 × DP 1" in moved
    browser.click("#transitions tbody tr:last-child")
    assert browser.texts("#roles .numbers span") == ["rank 0", "rank 1"]

    go_to(browser, "samples")
    browser.wait("document.querySelector('.sample')")
    browser.fill("#sample-filter", "ONERROR")
    assert set(browser.texts("pre[data-label=prompt]")) == {SPELT_OUT}
    assert browser.value("[window.hacked ?? 0, document.images.length, document.scripts.length]") == [0, 0, 4]
    assert browser.errors == []


def shown_curves(browser):
    series = browser.value("Object.fromEntries(run.series)")
    return {name: list(zip(curve["steps"], curve["values"], strict=True)) for name, curve in series.items()}


def test_a_job_is_followed_live_through_a_move_and_a_resume_and_then_reported(baton, browser, tmp_path):
    job, folder = write_watched_job(tmp_path), tmp_path / "run"
    settings = ["max_workers=2", "workers=2", "log.port=0", "checkpoint.every=1000", "eval.every=20"]
    with LiveJob(baton, job, folder, *settings) as live:
        url = url_of(live)
        browser.open(url)
        assert browser.texts("#state") == ["live"]
        browser.wait("run.step > 3")
        live.call("rescale", "--workers", 1)
        browser.wait(f"run.step > {live.running()['step']}")
        tour(browser)
        assert {request.startswith((url, "data:")) for request in browser.requests} == {True}
        stopped_at = len(live.stop().metrics)
    browser.wait("document.querySelector('#state').textContent == 'not running'")

    port = urllib.parse.urlsplit(url).port
    with LiveJob(baton, job, folder, *settings, "workers=1", f"log.port={port}") as live:
        browser.wait(f"run.step > {stopped_at}")
        steps = [step for step, _ in shown_curves(browser)["loss"]]
        assert steps == list(range(1, len(steps) + 1)) and browser.texts("#state") == ["live"]
        for link in (url, f"http://127.0.0.1:{port}/"):  # the earlier job's token, and none
            browser.open(link)
            go_to(browser, "samples")
            browser.wait("document.querySelector('#sample-count').textContent.includes('logs/page.url')")
            assert browser.texts(".sample") == []
        browser.open((folder / "logs/page.url").read_text().strip())
        go_to(browser, "samples")
        browser.wait("document.querySelector('.sample')")
        live.stop()

    open_report(baton, browser, folder)
    tour(browser)
    assert [url for url in browser.requests if not url.startswith("data:")] == [
        (folder / "report.html").as_uri()
    ]
    assert "Chart.js Contributors" in (folder / "report.html").read_text(), "its licence asks for the notice"
    shown = shown_curves(browser)
    for name, curve in curves_of(folder).items():
        assert shown[name] == [(step, pytest.approx(value, rel=1e-5)) for step, value in curve], name


STEPS, SPIKE = 10_000, 7_777


def step_reward(step):
    return round(1 - math.exp(-step / 3000) + 0.1 * random.Random(step).random(), 3)


def write_long_run(folder):
    """Made-up logs of the size of a real run's, with one step whose gradient stands out."""
    draw = random.Random(0).random
    names = ["entropy", "loss", "length/mean", "tokens_per_second", *(f"rewards/r{i}" for i in range(30))]
    metrics = [
        {"step": step, "reward/mean": step_reward(step), "kl": step}
        | {"grad_norm": 50 if step == SPIKE else draw(), "time/step": 4 if step <= 5000 else 2}
        | {name: draw() for name in [*names, "time/rollout", "time/reference", "time/train", "time/sync"]}
        for step in range(1, STEPS + 1)
    ]
    samples = [
        {
            "step": step,
            "episode": 4 * step + i,
            "prompt": "p" * 200,
            "completion": "c" * 200,
            "reward": draw(),
        }
        for step in range(1, STEPS + 1)
        for i in range(4)
    ]
    two, four = ({"rollout": {"tp": 1, "ranks": list(range(count))}} for count in (2, 4))
    move = {"step": 5000, "decision": "move", "trigger": "lengths", "from": two, "to": four}
    move |= {"before": {"time/step": 3.5}, "after": {"time/step": 2.5}}
    move |= {"price": {"seconds": 7, "sent_bytes": 1 << 30}, "cost": {"seconds": 9, "sent_bytes": 3 << 29}}
    (folder / "logs/trace").mkdir(parents=True)
    write_rows(folder / "metrics.jsonl", metrics)
    write_rows(folder / "samples.jsonl", samples)
    write_rows(folder / "decisions.jsonl", [move, move | {"step": 6000, "decision": "stay"}])
    write_rows(folder / "logs/launches.jsonl", [{"step": 0, "ranks": 4} | two])
    spans = [[step * 10**6, 10**6, "step", "step", step] for step in range(1, STEPS + 1)]
    write_rows(folder / "logs/trace/rank-0.phases.jsonl", spans)


@pytest.fixture(scope="module")
def long_run(baton, tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    write_long_run(folder)
    baton.call("report", folder, "--to", folder / "report.html")
    return (folder / "report.html").as_uri()


def test_the_work_of_drawing_depends_on_the_screen_and_not_on_the_steps(browser, long_run):
    browser.open(long_run)
    opened = browser.cpu_seconds()
    browser.fill("#smoothing", 31)
    print(f"CPU time: {opened:.2f} s to open, {1000 * (browser.cpu_seconds() - opened):.0f} ms to redraw")
    assert browser.texts("#progress") == ["step 10,000"]
    charts, strokes = browser.value("""(() => {
        let strokes = 0;
        for (const pen of [CanvasRenderingContext2D.prototype, Path2D.prototype]) {
            const { lineTo } = pen;
            pen.lineTo = function (x, y) { strokes++; lineTo.call(this, x, y); };
        }
        view.visible.forEach(chart => chart.draw());
        return [view.visible.size, strokes];
    })()""")
    assert 0 < charts <= 12 < len(browser.texts(".chart")) and 1000 < strokes / charts < 4000
    top_of_curve = browser.value("""(canvas => {
        const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
        return data.findIndex((blue, at) => at % 4 == 2 && blue > data[at - 2] + 100) / 4 / canvas.width;
    })(document.querySelector('.chart[data-metric=grad_norm] canvas'))""")
    assert 0 < top_of_curve < 20, "a single step's spike must show"
    go_to(browser, "samples")
    assert browser.value("document.querySelectorAll('*').length") < 2000


def test_charts_zoom_together_and_name_the_value_under_the_cursor(browser, long_run):
    browser.open(long_run)
    browser.drag(*(browser.point_in(f"{REWARD_CHART} .plot", across) for across in (0.45, 0.65)))
    first, last = browser.value("view.zoom")
    assert 3000 < first < 5000 < last < 7000
    browser.mouse("mouseMoved", browser.point_in(f"{REWARD_CHART} .plot", 0.2))
    step = int(browser.texts("#tip b")[0].replace(",", ""))
    assert first < step < 5000
    assert browser.texts("#tip b")[1:] == [format(step_reward(step), ".5g")]
    assert browser.texts(".chart[data-metric=kl] output")[0] == str(step)
    browser.click("#all-steps")
    assert browser.value("view.zoom") is None
    browser.fill("#curve-filter", "r29")
    assert browser.texts(".chart h3 span") == ["rewards/r29"]


def test_a_move_has_its_predicted_and_its_real_cost(browser, long_run):
    browser.open(long_run + "#placement")
    assert browser.texts("#transitions tbody tr:first-child .figure") == [
        "9 spredicted 7 s",
        "1.5 GiBpredicted 1 GiB",
        "4 spredicted 3.5 s",
        "2 spredicted 2.5 s",
    ]
    assert browser.value("(row => (showPlacement(), row.isConnected))(document.querySelector('tbody tr'))")
    browser.click("#stays")
    assert browser.texts("#transitions .pill") == ["declined", "moved", "started"]


def test_samples_are_taken_from_the_whole_run_and_chosen_by_reward(browser, long_run):
    browser.open(long_run + "#samples")
    assert "taken evenly" in browser.texts("#sample-count")[0]
    assert browser.value("[browser.samples[0].step, browser.samples.at(-1).step]") == [1, STEPS]

    def rewards():
        return [json.loads(text.split()[1]) for text in browser.texts(".sample .pill")]

    assert rewards() == sorted(rewards(), reverse=True) and rewards()[-1] > 0.99
    browser.fill("#sample-order", "worst")
    browser.click("#histogram button:nth-child(11)")
    browser.click("#more-samples")
    assert len(rewards()) == 60 and rewards() == sorted(rewards()) and 0.49 < rewards()[0] < 0.51


def test_the_theme_follows_the_system_until_one_is_chosen(browser, long_run):
    browser.open(long_run + "#timeline")

    def is_dark():
        return (
            browser.value("+getComputedStyle(document.documentElement).backgroundColor.match(/\\d+/)[0]") < 50
        )

    browser.prefer("light")
    assert not is_dark()
    browser.prefer("dark")
    assert is_dark() and pixels_of(browser, "#timeline-canvas", "grey") > 1000
    browser.click("#theme")
    assert not is_dark() and browser.errors == []


def test_no_view_is_wider_than_a_phone(browser, long_run):
    browser.open(long_run)
    browser.resize(375, 700)
    try:
        for view in ("curves", "timeline", "placement", "samples"):
            go_to(browser, view)
            assert (
                browser.value("(page => page.scrollWidth - page.clientWidth)(document.documentElement)") <= 0
            )
    finally:
        browser.resize(1280, 800)


def test_a_run_with_no_step_has_a_page(baton, browser, tmp_path):
    (tmp_path / "metrics.jsonl").touch()
    open_report(baton, browser, tmp_path)
    assert browser.texts("#charts") == ["There is no step yet."]
    for view in ("timeline", "placement", "samples"):
        go_to(browser, view)
    assert browser.texts("#sample-count") == ["0 of 0 samples"] and browser.errors == []
