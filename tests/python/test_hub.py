"""Models by hub name: the cache, tokens, broken connections and refusals."""

import json
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from mock_hub import MockHub
from safetensors.numpy import save

CONFIG = {
    "model_type": "llama",
    "vocab_size": 40000,
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "tie_word_embeddings": True,
}
WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"


def tensors():
    shapes = {"model.embed_tokens.weight": (40000, 8), "model.norm.weight": (8,)}
    for name in ("input_layernorm", "post_attention_layernorm"):
        shapes[f"model.layers.0.{name}.weight"] = (8,)
    for name in [f"self_attn.{x}" for x in "qkvo"] + [f"mlp.{x}" for x in ("gate", "up", "down")]:
        shapes[f"model.layers.0.{name}_proj.weight"] = (8, 8)
    random = np.random.default_rng(0)
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


@pytest.fixture
def hub():
    files = {"config.json": CONFIG, "generation_config.json": {"eos_token_id": [1, 2]}, "tokenizer.json": {}}
    mock = MockHub({name: json.dumps(x).encode() for name, x in files.items()} | {WEIGHTS: save(tensors())})
    yield mock
    mock.close()


@pytest.fixture
def fetch(build, hub, tmp_path):
    """Opens a model from the mock, and returns its folder, or the message if it is to be refused."""

    def run(name=hub.name, *arguments, refused=False, **variables):
        done = subprocess.run(
            [build / "tests" / "tool_files", "open", name, *arguments],
            env={"HF_HOME": str(tmp_path / "home"), "HF_ENDPOINT": hub.url + "/"} | variables,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert done.returncode == (2 if refused else 0), done.stderr
        run.log = done.stderr
        return done.stderr if refused else Path(json.loads(done.stdout)["folder"])

    return run


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def sizes(folder):
    return [path.stat().st_size for path in folder.iterdir()]


def test_a_model_is_downloaded_once(hub, fetch, tmp_path):
    folder = fetch()
    assert folder == tmp_path / "home/hub/models--owner--model/snapshots" / hub.commit
    assert contents(folder) == hub.files
    assert "downloading owner/model/model.safetensors" in fetch.log
    hub.requests.clear()
    assert fetch() == folder
    assert [(r.method, r.file) for r in hub.requests] == [("HEAD", "config.json")]


def test_the_cache_is_shared_with_huggingface_hub(hub, fetch, tmp_path):
    fetch(HF_HUB_CACHE=str(tmp_path / "ours"))
    for file, content in hub.files.items():
        found = hf_hub_download(hub.name, file, cache_dir=tmp_path / "ours", local_files_only=True)
        assert Path(found).read_bytes() == content
        hf_hub_download(hub.name, file, cache_dir=tmp_path / "theirs", endpoint=hub.url, token=False)
    hub.requests.clear()
    assert contents(fetch(HF_HUB_CACHE=str(tmp_path / "theirs"), HF_HUB_OFFLINE="1")) == hub.files
    assert not hub.requests
    ours, theirs = (set(contents(tmp_path / x / "models--owner--model/blobs")) for x in ("ours", "theirs"))
    assert ours == theirs


def test_a_new_commit_costs_only_the_files_that_changed(hub, fetch):
    fetch()
    hub.commit, hub.files["tokenizer.json"], hub.requests = "b" * 40, b'{"new": 1}', []
    assert contents(fetch()) == hub.files
    assert [r.file for r in hub.downloads()] == ["tokenizer.json"]
    assert fetch(HF_HUB_OFFLINE="true").name == hub.commit


def test_revisions_and_renamed_models(hub, fetch):
    hub.revision = "refs/pr/1"
    assert "HTTP 404" in fetch(refused=True)
    folder = fetch("owner/model@refs/pr/1")
    assert fetch("owner/model@refs/pr/1", HF_HUB_OFFLINE="1") == fetch(f"owner/model@{hub.commit}") == folder
    assert contents(fetch("owner/renamed@refs/pr/1")) == hub.files


def test_split_weights_are_fetched_by_their_index(hub, fetch):
    del hub.files[WEIGHTS]
    assert "no safetensors weights" in fetch(refused=True)
    places = {name: f"part-{i % 2}.safetensors" for i, name in enumerate(tensors())}
    for file in set(places.values()):
        hub.files[file] = save({name: value for name, value in tensors().items() if places[name] == file})
    hub.commit, hub.files[INDEX] = "b" * 40, json.dumps({"weight_map": places}).encode()
    assert contents(fetch()) == hub.files


def test_weights_are_not_fetched_in_vain(hub, fetch):
    assert set(contents(fetch(hub.name, "random"))) == set(hub.files) - {WEIGHTS}
    hub.commit, hub.files["config.json"] = "b" * 40, b'{"model_type": "gpt2"}'
    assert "unknown architecture gpt2" in fetch(refused=True)
    assert WEIGHTS not in [r.file for r in hub.requests]


@pytest.mark.parametrize("in_file", [False, True])
def test_the_token_goes_to_the_hub_alone(hub, fetch, tmp_path, in_file):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/token").write_text("from-file\n")
    fetch(hub.old_name, HF_TOKEN="" if in_file else "from-variable")
    bearer = "Bearer from-file" if in_file else "Bearer from-variable"
    assert {(r.server, r.token) for r in hub.requests} == {("hub", bearer), ("storage", None)}


@pytest.mark.parametrize("faults", [["cut", "cut"], ["cut", "no ranges"], ["cut", 503], ["stall"]])
def test_a_broken_download_goes_on(hub, fetch, faults):
    hub.faults = list(faults)
    assert contents(fetch(HF_HUB_DOWNLOAD_TIMEOUT="1" if "stall" in faults else "30")) == hub.files
    assert hub.downloads("storage")[1].range == f"bytes={len(hub.files[WEIGHTS]) // 2}-"


def test_a_later_run_resumes_a_download(hub, fetch):
    hub.faults = ["cut", 403]
    assert "HTTP 403" in fetch(refused=True)
    assert contents(fetch()) == hub.files
    assert hub.downloads("storage")[-1].range == f"bytes={len(hub.files[WEIGHTS]) // 2}-"


def test_a_file_of_the_wrong_size_is_not_kept(hub, fetch):
    hub.faults = ["long"]
    assert "more than" in fetch(refused=True)
    assert contents(fetch()) == hub.files


def test_ranks_that_start_together_download_once(hub, fetch):
    hub.faults = ["slow"]
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: fetch(), range(4)))) == 1
    assert len(hub.downloads("storage")) == 1


def test_the_cache_serves_when_the_hub_does_not(hub, fetch):
    assert "HF_HUB_OFFLINE is set" in fetch(refused=True, HF_HUB_OFFLINE="1")
    folder = fetch()
    hub.status = 503
    assert fetch() == folder and "using the cached copy" in fetch.log
    hub.close()
    assert fetch() == folder
    assert "connect" in fetch("owner/other", refused=True)


@pytest.mark.parametrize("file", [WEIGHTS, "tokenizer.json"])
def test_a_file_with_the_wrong_hash_is_not_kept(hub, fetch, tmp_path, file):
    hub.served[file] = hub.files[file][:-1] + b"?"
    assert f"{file}: the download is damaged" in fetch(refused=True)
    assert hub.served[file] not in contents(tmp_path / "home/hub/models--owner--model/blobs").values()
    hub.served.clear()
    assert contents(fetch()) == hub.files


def test_a_damaged_piece_of_an_earlier_download_is_dropped(hub, fetch, tmp_path):
    hub.faults = ["cut", 403]
    fetch(refused=True)
    [partial] = tmp_path.rglob("*.partial")
    partial.write_bytes(bytes(1000))
    assert contents(fetch()) == hub.files
    assert [r.range for r in hub.downloads("storage")[-2:]] == ["bytes=1000-", None]
    assert not list(tmp_path.rglob("*.partial"))


def test_hosts_that_share_no_locks_never_write_one_file(hub, fetch, tmp_path):
    """The first stalls with its file open. The second has a lock of its own, as on another host."""
    hub.faults = ["stall"]
    blobs, half = tmp_path / "home/hub/models--owner--model/blobs", len(hub.files[WEIGHTS]) // 2
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(fetch, HF_HUB_DOWNLOAD_TIMEOUT="50")
        while not first.done() and not (hub.downloads("storage") and half in sizes(blobs)):
            time.sleep(0.01)
        shutil.rmtree(tmp_path / "home/hub/.locks")
        with next(blobs.glob("*.partial")).open("ab") as theirs:
            folder = fetch()
            theirs.write(b"late")
        hub.closed.set()
        assert first.result() == folder
    assert contents(folder) == hub.files
    assert hub.downloads("storage")[1].range == f"bytes={half}-"


def test_a_cache_without_locks_or_links_works(hub, fetch, tmp_path):
    (tmp_path / "home/hub").mkdir(parents=True)
    (tmp_path / "home/hub/.locks").touch()
    folder = fetch(HF_HUB_DISABLE_SYMLINKS="1")
    assert contents(folder) == hub.files and not any(path.is_symlink() for path in folder.iterdir())


def test_a_busy_hub_is_waited_for_as_it_asks(hub, fetch):
    past = "Wed, 21 Oct 2015 07:28:00 GMT"
    hub.refusals = [(429, {"RateLimit": '"resolvers";r=0;t=0'}), (503, {"Retry-After": past}), (502, {})]
    hub.faults = [(429, {"Retry-After": 1})]
    assert contents(fetch()) == hub.files
    waits = re.findall(r"HTTP (\d+); trying again in (\S+) s", fetch.log)
    assert waits == [("429", "1"), ("503", "0.25"), ("502", "0.25"), ("429", "1")]


def test_a_wait_beyond_the_limit_is_refused_at_once(hub, fetch):
    hub.status = 429
    assert "HTTP 429; the server asks for a wait of 86400 s" in fetch(refused=True)
    assert len(hub.requests) == 1


def test_a_cached_commit_needs_no_hub(hub, fetch):
    folder = fetch()
    hub.requests.clear()
    assert fetch(f"{hub.name}@{hub.commit}") == folder and not hub.requests
    shutil.rmtree(folder.parents[1] / ".no_exist")
    hub.close()
    assert fetch(f"{hub.name}@{hub.commit}") == folder


@pytest.mark.parametrize(
    "variables",
    [
        {"HUGGINGFACE_HUB_CACHE": "~/old", "HUGGING_FACE_HUB_TOKEN": "old"},
        {"HUGGINGFACE_HUB_CACHE": "~/old", "HF_HUB_CACHE": "$HOME/${PART}/$UNSET", "PART": "new"},
        {
            "HUGGING_FACE_HUB_TOKEN": "old",
            "HF_TOKEN": "new",
            "TRANSFORMERS_OFFLINE": "1",
            "HF_HUB_OFFLINE": "0",
        },
        {"HF_TOKEN": "new", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "yes", "HF_HOME": "~"},
        {"TRANSFORMERS_OFFLINE": "ON"},
    ],
)
def test_variables_mean_what_they_do_to_huggingface_hub(hub, fetch, tmp_path, variables):
    variables = {"HOME": str(tmp_path), "HF_HOME": str(tmp_path / "home")} | variables
    script = """
import json
from huggingface_hub import constants
from huggingface_hub.utils import build_hf_headers
print(json.dumps([constants.HF_HUB_CACHE, constants.HF_HUB_OFFLINE, build_hf_headers().get("authorization")]))
"""
    theirs = subprocess.check_output([sys.executable, "-c", script], env=variables | {"HF_ENDPOINT": hub.url})
    cache, is_offline, token = json.loads(theirs)
    hub.requests.clear()
    if is_offline:
        assert "TRANSFORMERS_OFFLINE is set" in fetch(refused=True, **variables) and not hub.requests
    else:
        assert fetch(**variables).parents[2] == Path(cache)
        assert {r.token for r in hub.requests if r.server == "hub"} == {token}


@pytest.mark.parametrize("in_folder", [False, True])
@pytest.mark.parametrize(
    ("absent", "cause"),
    [
        ([], "both whole weights and an adapter"),
        (["config.json", WEIGHTS], "where a whole model is expected"),
    ],
)
def test_an_adapter_is_never_left_out_in_silence(hub, fetch, tmp_path, in_folder, absent, cause):
    hub.files["adapter_config.json"] = b'{"peft_type": "LORA"}'
    (tmp_path / "local").mkdir()
    for file in absent:
        del hub.files[file]
    for file, content in hub.files.items():
        (tmp_path / "local" / file).write_bytes(content)
    message = fetch("local" if in_folder else hub.name, refused=True)
    assert cause in message and "adapter_config.json" in message and not hub.downloads("storage")


@pytest.mark.parametrize("file", ["config.json", "generation_config.json", INDEX, WEIGHTS])
def test_a_models_json_has_a_limit(hub, fetch, tmp_path, file):
    text = b'{"a": [' + b"{}," * 2**20 + b"{}]}"
    hub.files.pop(WEIGHTS if file == INDEX else None, None)
    hub.files[file] = len(text).to_bytes(8, "little") + text if file == WEIGHTS else text
    assert re.search(f"{file}: .* more than 1048576 JSON values", fetch(refused=True))


@pytest.mark.parametrize(("status", "advice"), [(401, "HF_TOKEN"), (403, "gated"), (404, "no such model")])
def test_refusals_are_explained(hub, fetch, status, advice):
    hub.status = status
    message = fetch(refused=True)
    assert f"HTTP {status}" in message and advice in message


def test_folders_and_paths_never_reach_the_hub(hub, fetch, tmp_path):
    for path in ("model", "./owner/model", "../model", "a/b/c", "owner/model/", "owner/model@../x"):
        assert "no such folder, and not a hub name" in fetch(path, refused=True)
    (tmp_path / hub.name).mkdir(parents=True)
    for file, content in hub.files.items():
        (tmp_path / hub.name / file).write_bytes(content)
    assert fetch() == Path(hub.name)
    assert not hub.requests


def test_names_from_the_hub_stay_inside_the_cache(hub, fetch, tmp_path):
    outside = "../../../../outside"
    hub.etag = outside
    assert "valid commit, etag or size" in fetch(refused=True)
    hub.etag, hub.commit = None, outside
    assert "valid commit, etag or size" in fetch(refused=True)
    del hub.files[WEIGHTS]
    hub.commit, hub.files[INDEX] = "a" * 40, json.dumps({"weight_map": {"x": outside}}).encode()
    assert "not a file beside the index" in fetch(refused=True)
    assert not list(tmp_path.rglob("outside*"))


def test_a_published_model_opens_by_name(build):
    """It uses the caller's own cache, so the 270 MB are fetched only once."""
    done = subprocess.run(
        [build / "tests" / "tool_files", "open", "HuggingFaceTB/SmolLM2-135M-Instruct"],
        capture_output=True,
        text=True,
    )
    if "the hub does not give it" in done.stderr or "HF_HUB_OFFLINE is set" in done.stderr:
        pytest.skip(done.stderr)
    assert done.returncode == 0, done.stderr
    source = json.loads(done.stdout)
    assert (source["elements"], source["dtype"], source["eos_ids"]) == (134_515_008, "bfloat16", [2])
    assert (Path(source["folder"]) / "tokenizer.json").is_file()


def test_every_file_of_a_tokenizer_and_its_templates_is_fetched(hub, fetch):
    names = ["vocab.json", "merges.txt", "added_tokens.json", "chat_template.json"]
    files = {name: name.encode() for name in [*names, "additional_chat_templates/tool_use.jinja"]}
    hub.files |= files
    folder = fetch()
    assert {name: (folder / name).read_bytes() for name in files} == files
