"""Checkpoints and exports on storage that caches writes by the page on each host, or is slow."""

import contextlib
import os
from collections import Counter

import pytest
from jobs import contents, write_small_job
from two_hosts import two_hosts

LORA = ["lora.rank=4", "export.format=merged"]
CASES = {
    "dp": ["trainer.tp=1"],
    "tp": ["trainer.tp=2", "export.dtype=bf16"],
    "adapter": ["trainer.tp=2", "lora.rank=4"],
    "merged": ["trainer.tp=1", *LORA],
}
SPREAD = ["placement=colocated", "rollout.tp=1", "reference.tp=1"]


@pytest.fixture(scope="module")
def job(baton, tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    model = baton.run(write_small_job(folder), folder / "start", "steps=0").folder / "model"
    return write_small_job(folder, model=str(model), steps=2)


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    with two_hosts(tmp_path_factory.mktemp("hosts")) as pair:
        yield pair


def results(folder):
    """Without the manifest, which names its run."""
    files = contents(folder / "checkpoints") | contents(folder / "model")
    return {
        str(path.relative_to(folder)): data for path, data in files.items() if path.name != "manifest.json"
    }


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("on_two_hosts", [False, True])
def test_pages_cached_on_each_host_spoil_no_file(
    request, baton, build, job, tmp_path, monkeypatch, case, on_two_hosts
):
    if on_two_hosts and case != "tp" and not os.environ.get("BATON_TEST_LONG"):
        pytest.skip("set BATON_TEST_LONG=1 to run it")
    hosts = request.getfixturevalue("hosts") if on_two_hosts else None
    expected = results(baton.run(job, tmp_path / "alone", *CASES[case], "trainer.tp=1").folder)
    monkeypatch.setenv("LD_PRELOAD", str(build / "tests" / "libmock_page_cache.so"))
    monkeypatch.setenv("MOCK_PAGE_CACHE_LOG", str(tmp_path / "writes"))
    if hosts:
        hosts.run(baton, job, tmp_path / "run", *SPREAD, *CASES[case])
    else:
        baton.run(job, tmp_path / "run", *SPREAD, *CASES[case], ranks=2)
    written = results(tmp_path / "run")
    assert written.keys() == expected.keys()
    assert [name for name in written if written[name] != expected[name]] == []

    writes = {tuple(line.split(maxsplit=1)) for line in (tmp_path / "writes").read_text().splitlines()}
    assert len({process for process, _ in writes}) == (4 if hosts else 2)
    assert set(Counter(path for _, path in writes).values()) == {1}


def test_slow_writing_is_no_hang_even_for_a_rank_that_waits_for_it(baton, build, job, tmp_path, monkeypatch):
    """Each of these files takes over five seconds. The jobs run side by side, since they mostly sleep."""
    crawls = [
        ("*/step-2.partial/master.safetensors", []),
        ("*/model.partial/model.safetensors.piece-1", []),
        ("*/model.partial/model.safetensors", []),
        ("*/model.partial/model.safetensors", LORA),
    ]
    monkeypatch.setenv("LD_PRELOAD", str(build / "tests" / "libmock_disk.so"))
    common = [*SPREAD, "max_workers=2", "trainer.tp=1", "timeout=3", "max_restarts=0"]
    with contextlib.ExitStack() as stack:
        processes = []
        for number, (pattern, settings) in enumerate(crawls):
            monkeypatch.setenv("MOCK_DISK_CRAWLING", pattern)
            arguments = baton.run_arguments(job, tmp_path / str(number), *common, *settings)
            processes.append(stack.enter_context(baton.start(*arguments)))
        for process in processes:
            _, messages = process.communicate(timeout=120)
            assert process.returncode == 0 and "warning" not in messages, messages


def test_an_export_that_hangs_ends_the_job_and_names_only_its_rank(baton, build, job, tmp_path, monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", str(build / "tests" / "libmock_disk.so"))
    monkeypatch.setenv("MOCK_DISK_SLOW", "*/model.partial/model.safetensors.piece-1")
    run = baton.run(job, tmp_path, *SPREAD, "timeout=3", "max_restarts=0", ranks=2, status=1)
    assert "(see the setting `timeout`) from rank 1, still in export" in run.messages
