#!/usr/bin/env python3
"""What a million rows add to the start of a job, in time and memory.

Usage: bench/open_data.py [--tokenizer FOLDER] [--threads N] [--rows N] [FILE...]

It runs a job of no steps on a tiny model, once with a hundred rows and once with all, and prints the
difference. The file is in the page cache. Parquet needs pyarrow, and is opened twice: first to be
converted, and then from the cache. With a folder that holds tokenizer.json, the rows are also
tried in verl's layout, through a chat template.
"""

import argparse
import importlib
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from background_job import BATON

PLAIN = ["plain.jsonl", "plain.csv", "plain.parquet"]
CHATS = ["verl.jsonl", "verl.parquet"]
WORDS = "a farmer sells 12 eggs each day for $3 and buys 40 more so how many does she have left after that"
CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n"
)
MODEL = {
    "model_type": "llama",
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "num_key_value_heads": 1,
    "vocab_size": 264,
    "max_position_embeddings": 8192,
}


def questions() -> list[str]:
    """Of about the lengths of GSM8K's."""
    draw = random.Random(0)
    return [
        " ".join(draw.choices(WORDS.split(), k=int(draw.lognormvariate(3.9, 0.35)))) for _ in range(10007)
    ]


def verl_row(question: str) -> dict[str, object]:
    return {
        "data_source": "farm",
        "prompt": [{"role": "user", "content": question}],
        "ability": "math",
        "reward_model": {"style": "rule", "ground_truth": "72"},
        "extra_info": {"split": "train", "index": 7},
    }


def plain_row(question: str) -> dict[str, object]:
    return {"prompt": question, "answer": "72"}


def write_parquet(path: Path, rows: list[dict[str, object]], count: int) -> None:
    table = importlib.import_module("pyarrow").Table.from_pylist(rows)
    table = table.take([i % len(rows) for i in range(count)])
    importlib.import_module("pyarrow.parquet").write_table(table, path, use_dictionary=False)


def write_rows(path: Path, count: int) -> None:
    rows = list(map(verl_row if path.stem == "verl" else plain_row, questions()))
    if path.suffix == ".parquet":
        write_parquet(path, rows, count)
        return
    is_table = path.suffix == ".csv"
    lines = [f'"{row["prompt"]}",72' if is_table else json.dumps(row) for row in rows]
    with path.open("w") as out:
        out.write("prompt,answer\n" if is_table else "")
        out.writelines(lines[i % len(lines)] + "\n" for i in range(count))


def write_apart(path: Path, count: int) -> None:
    """A child's peak memory starts from its parent's, so this process must stay small."""
    with ProcessPoolExecutor(1) as pool:
        pool.submit(write_rows, path, count).result()


def start(job: Path, data: Path, threads: str) -> tuple[float, float, float]:
    """Seconds, CPU seconds, and the peak megabytes of the largest process."""
    output = job.parent / "run"
    settings = [f"data.train={data}", f"output={output}", f"threads={threads}"]
    began = time.monotonic()
    process = subprocess.Popen([BATON, "run", job, *settings], stderr=subprocess.PIPE, text=True)
    assert process.stderr
    messages = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.monotonic() - began
    if status != 0:
        raise SystemExit(messages)
    shutil.rmtree(output)
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def write_job(folder: Path, tokenizer: Path | None) -> Path:
    model = folder / "model"
    model.mkdir()
    config = dict(MODEL)
    if tokenizer:
        for path in tokenizer.glob("tokenizer*.json"):
            shutil.copyfile(path, model / path.name)
        (model / "chat_template.jinja").write_text(CHAT_TEMPLATE)
        config["vocab_size"] = len(json.loads((model / "tokenizer.json").read_text())["model"]["vocab"]) + 512
    (model / "config.json").write_text(json.dumps(config))
    job = {"model": str(model), "weights": "random", "steps": 0, "device": "cpu", "max_workers": 1}
    path = folder / "job.yaml"
    path.write_text(json.dumps(job | {"env": {"rewards": ["math"]}, "export": {"dtype": "none"}}))
    return path


def measure(job: Path, name: str, rows: int, threads: str) -> None:
    data = job.parent / name
    write_apart(data, rows)
    size = data.stat().st_size / 1e6
    baseline = job.parent / "few" / f"{data.stem}.jsonl"
    baseline.parent.mkdir(exist_ok=True)
    write_apart(baseline, 100)
    few = start(job, baseline, threads)
    for label in [f"{name}, first", f"{name}, cached"] if data.suffix == ".parquet" else [name]:
        many = start(job, data, threads)
        seconds, cpu, memory = (after - before for before, after in zip(few, many, strict=True))
        added = f"{seconds:.1f} | {cpu:.1f} | {memory:.0f}"
        print(f"| {label} | {size:.0f} | {added} | {many[0]:.1f} | {many[2]:.0f} |", flush=True)
    data.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help=f"of {', '.join(PLAIN + CHATS)}; by default all")
    parser.add_argument("--tokenizer", type=Path)
    parser.add_argument("--threads", default="auto")
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    print("| File | MB | Added seconds | Added CPU seconds | Added peak MB | Whole job: s | MB |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(BATON_CACHE=f"{folder}/cache", BATON_PYTHON=sys.executable)
        job = write_job(Path(folder), arguments.tokenizer)
        for name in arguments.files or PLAIN + (CHATS if arguments.tokenizer else []):
            measure(job, name, arguments.rows, arguments.threads)


if __name__ == "__main__":
    main()
