"""Every kernel's result and gradient against PyTorch's autograd in fp64.

BATON_TEST_DEVICE chooses the back end: cpu (the default) or cuda.
"""

import subprocess

import numpy as np
import pytest
import torch
from torch.nn import functional

EXIT_SKIPPED = 77

# Rows, and whether they answer the last prompt.
PARTS = [(37, 0), (5, 1), (70, 1), (1, 0), (270, 0), (350, 1), (9, 1)]
ROWS = sum(rows for rows, _ in PARTS)
HEAD_SHAPES = [(2, 2, 128), (9, 3, 64), (7, 1, 32), (12, 2, 16)]


class Outputs:
    """What one run of the tool wrote."""

    def __init__(self, folder, operand_bytes):
        self.folder = folder
        self.wide = 2e-5 if operand_bytes == 4 else 1e-4
        self.operand = self.wide if operand_bytes == 4 else 2**-7

    def __getitem__(self, name):
        return torch.from_numpy(np.fromfile(self.folder / f"{name}.out", dtype=np.float32)).double()


@pytest.fixture
def run(build, tmp_path):
    """Runs an operation on named tensors and settings."""
    torch.manual_seed(0)

    def run_operation(operation, **inputs):
        command = [build / "tests" / "tool_kernels", operation]
        for name, value in inputs.items():
            if isinstance(value, torch.Tensor):
                narrow = value.detach().to(torch.float32 if value.is_floating_point() else torch.int32)
                narrow.numpy().tofile(tmp_path / name)
            else:
                command.append(f"{name}={value}")
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        if result.returncode == EXIT_SKIPPED:
            pytest.skip(result.stderr.strip())
        assert result.returncode == 0, result.stderr
        return Outputs(tmp_path, int(result.stdout))

    return run_operation


def random(*shape, deviation=1.0):
    """Values that every operand type holds exactly."""
    return (torch.randn(*shape) * deviation).bfloat16().double().requires_grad_()


def assert_close(got, wanted, tolerance):
    wanted = wanted.detach()
    floor = tolerance * wanted.abs().max().item() / 4
    torch.testing.assert_close(got.reshape(wanted.shape), wanted, rtol=tolerance, atol=floor)


def rms_norm(x, gain, epsilon):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + epsilon) * gain


def visibility():
    """[row, key]: whether the row attends to the key."""
    sees = torch.zeros(ROWS, ROWS, dtype=torch.bool)
    first, prompt = 0, slice(0)
    for rows, answers in PARTS:
        own = slice(first, first + rows)
        sees[own, own] = torch.ones(rows, rows, dtype=torch.bool).tril()
        if answers:
            sees[own, prompt] = True
        else:
            prompt = own
        first += rows
    return sees


def batch_settings(heads, kv_heads, head_dim):
    return dict(
        heads=heads, kv_heads=kv_heads, head_dim=head_dim, parts=torch.tensor(PARTS), part_count=len(PARTS)
    )


def for_each_query_head(kv, heads):
    """From the cache's [kv_heads, rows, 2, head_dim] to [rows, heads, 2, head_dim]."""
    return kv.repeat_interleave(heads // len(kv), dim=0).transpose(0, 1)


@pytest.mark.parametrize(("m", "n", "k"), [(1, 64, 64), (37, 200, 576), (601, 392, 328)])
def test_matmul_in_three_forms(run, m, n, k):
    x, weight, residual, d_out = random(m, k), random(n, k), random(m, n), random(m, n)
    out = functional.linear(x, weight) + residual
    out.backward(d_out)
    got = run("linear", m=m, n=n, k=k, x=x, weight=weight, residual=residual, d_out=d_out)
    assert_close(got["out"], out, got.wide)
    assert_close(got["d_x"], x.grad, got.wide)
    assert_close(got["d_weight"], weight.grad, got.operand)


def test_embed(run):
    rows, width, vocab = 300, 72, 101
    table, tokens, d_out = random(vocab, width), torch.randint(vocab, (rows,)), random(rows, width)
    out = functional.embedding(tokens, table)
    out.backward(d_out)
    got = run("embed", rows=rows, width=width, vocab=vocab, table=table, tokens=tokens, d_out=d_out)
    assert_close(got["out"], out, 0)
    assert_close(got["d_table"], table.grad, got.wide)


@pytest.mark.parametrize(("rows", "width"), [(3, 64), (301, 576)])
def test_norm(run, rows, width):
    x, gain, d_out, d_residual = random(rows, width), random(width), random(rows, width), random(rows, width)
    out = rms_norm(x, gain, 0.01)
    torch.autograd.backward([out, x], [d_out, d_residual])
    got = run(
        "norm", rows=rows, width=width, epsilon=0.01, x=x, gain=gain, d_out=d_out, d_residual=d_residual
    )
    assert_close(got["out"], out, got.operand)
    assert_close(got["d_x"], x.grad, got.wide)
    assert_close(got["d_gain"], gain.grad, got.operand)


def test_swiglu(run):
    rows, width = 70, 1544
    gate_up, d_out = random(rows, 2, width, deviation=3), random(rows, width)
    out = functional.silu(gate_up[:, 0]) * gate_up[:, 1]
    out.backward(d_out)
    got = run("swiglu", rows=rows, width=width, gate_up=gate_up, d_out=d_out)
    assert_close(got["out"], out, got.operand)
    assert_close(got["d_gate_up"], gate_up.grad, got.operand)


@pytest.mark.parametrize(
    ("shape", "bias", "norm"),
    list(zip(HEAD_SHAPES, [False, False, True, True], [True, False, False, True], strict=True)),
)
def test_rope(run, shape, bias, norm):
    heads, kv_heads, dim = shape
    leaves = {"qkv": random(ROWS, heads + 2 * kv_heads, dim)}
    if bias:
        leaves["bias"] = random(heads + 2 * kv_heads, dim)
    if norm:
        leaves.update(q_gain=random(dim), k_gain=random(dim))
    positions = visibility().sum(1) - 1
    angles = torch.outer(
        torch.arange(positions.max() + 1.0), 1e4 ** (-torch.arange(0, dim, 2) / dim)
    ).double()
    turns = torch.polar(torch.ones_like(angles), angles)

    def rotate(x):
        turned = torch.complex(*x.chunk(2, -1)) * turns[positions, None]
        return torch.cat([turned.real, turned.imag], -1)

    q, k, v = (leaves["qkv"] + leaves.get("bias", 0)).split([heads, kv_heads, kv_heads], 1)
    if norm:
        q, k = rms_norm(q, leaves["q_gain"], 0.01), rms_norm(k, leaves["k_gain"], 0.01)
    q, kv = rotate(q), torch.stack([rotate(k), v], 2).transpose(0, 1)
    d_q, d_kv = random(ROWS, heads, dim), random(ROWS, heads, 2, dim)
    torch.autograd.backward([q, for_each_query_head(kv, heads)], [d_q, d_kv])

    table = torch.stack([turns.real, turns.imag], 1)
    got = run("rope", epsilon=0.01, angles=table, d_q=d_q, d_kv=d_kv, **leaves, **batch_settings(*shape))
    assert_close(got["q"], q, got.operand)
    assert_close(got["kv"], kv, got.operand)
    for name, leaf in leaves.items():
        assert_close(got[f"d_{name}"], leaf.grad, 2 * got.operand)


@pytest.mark.parametrize("shape", HEAD_SHAPES)
def test_attention_with_shared_prefixes(run, shape):
    heads, kv_heads, dim = shape
    q, kv, d_out = (
        random(ROWS, heads, dim, deviation=2),
        random(kv_heads, ROWS, 2, dim),
        random(ROWS, heads, dim),
    )
    spread = for_each_query_head(kv, heads)
    spread.retain_grad()
    by_head = [x.transpose(0, 1) for x in (q, *spread.unbind(2))]
    out = functional.scaled_dot_product_attention(*by_head, attn_mask=visibility()).transpose(0, 1)
    out.backward(d_out)
    got = run("attention", q=q, kv=kv, d_out=d_out, **batch_settings(*shape))
    assert_close(got["out"], out, 2 * got.operand)
    assert_close(got["d_q"], q.grad, 4 * got.operand)
    assert_close(got["d_kv"], spread.grad, 4 * got.operand)


def policy_loss(logprob, goals, clip_low, clip_high, dual_clip, kl):
    """The dual-clipped surrogate with the k3 penalty, as verl defines them. Also returns k3."""
    old, reference, advantage, weight = goals.unbind(1)
    ratio = (logprob - old).clamp(-20, 20).exp()
    loss = torch.maximum(-advantage * ratio, -advantage * ratio.clamp(1 - clip_low, 1 + clip_high))
    loss = torch.where(advantage < 0, torch.minimum(loss, -advantage * dual_clip), loss)
    gap = (reference - logprob).clamp(-20, 20)
    k3 = (gap.exp() - gap - 1).clamp(-10, 10)
    return weight * (loss + kl * k3), k3


@pytest.mark.parametrize(("vocab", "temperature", "kl"), [(1009, 1.0, 0.0), (4096, 0.7, 0.1)])
def test_scores_loss_and_logit_gradients(run, vocab, temperature, kl):
    rows = 400
    logits = random(rows, vocab, deviation=3)
    distribution = torch.distributions.Categorical(logits=logits / temperature)
    tokens = distribution.sample()
    logprob = distribution.log_prob(tokens)
    logprob.retain_grad()
    gaps = torch.randn(2, rows)
    gaps[:, :16] = 100 * gaps[:, :16].sign()
    goals = torch.stack([*(logprob.detach() + gaps), torch.randn(rows), torch.rand(rows)], 1).float().double()
    limits = dict(clip_low=0.2, clip_high=0.28, dual_clip=3, kl=kl)
    loss, k3 = policy_loss(logprob, goals, **limits)
    loss.sum().backward()

    got = run(
        "loss",
        rows=rows,
        vocab=vocab,
        temperature=temperature,
        logits=logits,
        tokens=tokens,
        goals=functional.pad(goals, (0, 1)),
        **limits,
    )
    scores, losses = got["scores"].view(rows, 3), got["losses"].view(rows, 5)
    assert_close(scores[:, 0], logprob, got.wide)
    assert_close(scores[:, 1], distribution.entropy(), got.wide)
    assert_close(scores[:, 2], (logits / temperature).logsumexp(1), got.wide)
    assert_close(losses[:, 0], loss, got.wide)
    assert_close(losses[:, 1], logprob.grad, got.wide)
    if kl:
        assert_close(losses[:, 2], k3, got.wide)
    assert_close(got["d_logits"], functional.pad(logits.grad, (0, -vocab % 128)), got.operand)


def test_adamw(run):
    count, steps, scale = 5001, 20, 2**-25
    master, gradients = random(count), (random(steps, count) * 2**24).int()
    settings = dict(rate=0.01, beta1=0.9, beta2=0.999, epsilon=1e-8, decay=0.1, gradient_scale=scale)
    got = run("adamw", count=count, steps=steps, master=master, gradients=gradients, **settings)
    optimizer = torch.optim.AdamW([master], lr=0.01, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.1)
    for gradient in gradients:
        master.grad = gradient.to(master.dtype) * scale
        optimizer.step()
    assert_close(got["master"], master, got.wide)
    assert_close(got["weights"], master, got.operand)
    assert_close(got["first_moment"], optimizer.state[master]["exp_avg"], got.wide)
    assert_close(got["second_moment"], optimizer.state[master]["exp_avg_sq"], got.wide)
