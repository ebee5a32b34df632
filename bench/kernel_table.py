"""The time of each kind of kernel in one step on one GPU, beside its floor."""

import os
import re
import sys
from collections import defaultdict
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from background_job import BUILD, Row

FLOPS, BYTES = 798e12, 3.0e12  # a second: what an H100 reaches in a large GEMM, and in a copy

# The first pattern that a kernel's name has gives its row. Kernels of a decode step have rows of their own.
ROWS = {
    "SwigluBackwardEpilogue": "down's input gradient, SwiGLU's",
    "SwigluEpilogue": "gate-up and SwiGLU",
    "SoftmaxEpilogue": "head and softmax",
    "nvjet|gemm|cutlass": "other GEMMs",
    "rope_backward": "RoPE, backward",
    "Gradients": "attention, backward",
    "pipeline_kernel|fold_kernel": "attention",
    "norm_backward": "norm, backward",
    "norm_kernel": "norm",
    "rope_kernel": "RoPE",
    "logits_backward": "logits, backward",
    "accumulate": "adding gradients",
    "adamw": "AdamW",
    "move_rows|copy_kernel": "gathering rows",
    "": "the rest",
}
Key = tuple[str, str]  # "decode" or "passes", and a row


@dataclass
class Kernel:
    end: int
    start: int
    is_replayed: bool
    name: str


def recording(times: Path) -> AbstractContextManager[object]:
    """Programs that start within it append their kernels to that file."""
    library = BUILD / "libkernel_times.so"
    if not library.exists():
        sys.exit(f"--kernels needs {library}, which is built where CUDA has CUPTI")
    return patch.dict(os.environ, CUDA_INJECTION64_PATH=str(library), BATON_KERNEL_TIMES=str(times))


def read_kernels(path: Path) -> list[Kernel]:
    """In the order of their ends."""
    lines = (line.split() for line in path.read_text().splitlines())
    kernels = [Kernel(int(end), int(start), graph == "1", name) for start, end, graph, name in lines]
    return sorted(kernels, key=lambda kernel: kernel.end)


def last_step(path: Path) -> list[Kernel]:
    """From the end of one update to the end of the next."""
    kernels = read_kernels(path)
    updates = [i for i, kernel in enumerate(kernels) if "adamw" in kernel.name]
    return kernels[max(i for i in updates[:-1] if "adamw" not in kernels[i + 1].name) + 1 : updates[-1] + 1]


def seconds_by_row(kernels: list[Kernel]) -> dict[Key, float]:
    """Launches overlap, so a kernel counts from the end of the one before."""
    names = {kernel.name for kernel in kernels}
    rows = {name: next(row for pattern, row in ROWS.items() if re.search(pattern, name)) for name in names}
    seconds: dict[Key, float] = defaultdict(float)
    before = 0
    for kernel in kernels:
        key = ("decode" if kernel.is_replayed else "passes", rows[kernel.name])
        seconds[key] += (kernel.end - max(kernel.start, before)) / 1e9
        before = kernel.end
    return seconds


class Work:
    """A step of GRPO with a reference, in which every completion has its full length."""

    def __init__(self, job: str, micro_batches: int) -> None:
        found = {key: int(value) for key, value in reversed(re.findall(r"(\w+): (\d+)\b", job))}
        self.hidden, self.ffn = found["hidden_size"], found["intermediate_size"]
        self.layers, self.vocab = found["num_hidden_layers"], found["vocab_size"]
        head = found.get("head_dim", self.hidden // found["num_attention_heads"])
        self.queries, self.keys = head * found["num_attention_heads"], 2 * head * found["num_key_value_heads"]
        self.prompt, self.new = found["length"], found["max_new_tokens"]
        self.samples, self.prompt_rows = found["prompts"] * found["group"], found["prompts"] * self.prompt
        self.rows = self.prompt_rows + self.samples * self.new
        self.attending = self.hidden * (2 * self.queries + self.keys)  # weights of a layer
        self.weights = self.layers * (self.attending + 3 * self.hidden * self.ffn) + self.hidden * self.vocab
        self.micro_batches = micro_batches

    def decode_floors(self) -> dict[str, float]:
        def gemm(weights: float) -> float:
            return self.new * max(2 * weights / BYTES, 2 * weights * self.samples / FLOPS)

        keys = self.prompt_rows + self.samples * self.new / 2
        return {
            "gate-up and SwiGLU": gemm(self.layers * 2 * self.hidden * self.ffn),
            "head and softmax": gemm(self.hidden * self.vocab),
            "other GEMMs": gemm(self.layers * (self.attending + self.hidden * self.ffn)),
            "attention": self.new * self.layers * keys * 2 * self.keys / BYTES,
        }

    def pass_floors(self) -> dict[str, float]:
        tokens, inner = self.samples * self.new, self.prompt_rows + 2 * self.rows
        gemm, stream = (
            2 * self.layers / FLOPS,
            self.layers / BYTES,
        )  # for each weight or byte of a layer's row
        down, head = self.hidden * self.ffn, 2 * self.hidden * self.vocab * tokens / FLOPS
        prefill = 2 * gemm * self.queries * self.prompt_rows * self.prompt / 2
        attention = prefill + 2 * gemm * self.queries * tokens * (self.prompt + self.new / 2)
        forward = (self.attending + down) * inner
        return {
            "gate-up and SwiGLU": gemm * 2 * down * inner,
            "down's input gradient, SwiGLU's": gemm * down * self.rows,
            "head and softmax": 2 * head,
            "other GEMMs": gemm * (forward + (2 * self.attending + 5 * down) * self.rows) + 2 * head,
            "attention": prefill + 2 * attention,
            "attention, backward": 2.5 * attention,
            "norm": stream * 2 * 12 * self.hidden * inner,
            "norm, backward": stream * 2 * 16 * self.hidden * self.rows,
            "RoPE": stream * 4 * (self.queries + self.keys) * inner,
            "RoPE, backward": stream * 6 * (self.queries + self.keys) * self.rows,
            "logits, backward": 6 * self.vocab * tokens / BYTES,
            "adding gradients": 10 * self.weights * self.micro_batches / BYTES,
            "AdamW": 34 * self.weights / BYTES,
        }


def kernel_rows(times: Path, job: str, step: Row) -> list[tuple[str, float, float]]:
    """Each row's name, seconds and floor, which is 0 where there is none. `job` is the workload's text."""
    kernels = last_step(times)
    work = Work(job, sum("embed_backward" in kernel.name for kernel in kernels))
    is_modelled = step["tokens"] == work.samples * work.new and step["time/reference"] > 0.01
    floors = {"decode": work.decode_floors(), "passes": work.pass_floors()}
    ranked = sorted(seconds_by_row(kernels).items(), key=lambda item: (item[0][0], -item[1]))
    return [
        (f"{part}: {row}", taken, floors[part].get(row, 0) * is_modelled) for (part, row), taken in ranked
    ]
