"""Multi-turn episodes from end to end: tools, environments, masks, limits and bad calls."""

import itertools

import pytest
import torch
from jobs import Run
from tiny_models import ON_GPU, PRECISIONS, assert_agrees, joined, load, token_scores
from tool_jobs import (
    CALLS,
    END,
    START,
    USER,
    assert_counters_are_apart,
    call,
    calls_of,
    python,
    replies_of,
    runs_of,
    total,
    write_counter_job,
    write_tool_job,
)
from transformers import AutoTokenizer


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tools")
    return write_tool_job(folder, CALLS, USER, python("multiply", "shout"), python("replies"))


@pytest.fixture(scope="module")
def plain(baton, job):
    return baton.run(job[0], job[0].parent / "plain", "rollout.group=8", "steps=2", "env.max_turns=3")


def test_trl_tools_are_called_and_rewards_see_the_messages(plain):
    expected = {"multiply": "42", "shout": "É, É" * 8}
    for sample in plain.samples:
        for made, reply in zip(calls_of(sample), replies_of(sample), strict=False):
            assert reply == {"role": "tool", "name": made["name"], "content": expected[made["name"]]}
        assert sample["reward"] == len(replies_of(sample))
    assert total(plain, "tools/failures") == 0


def test_the_last_turn_gets_no_reply(plain):
    assert plain.series("turns/max") == [3, 3]
    unanswered = [sample for sample in plain.samples if "tool_calls" in sample["messages"][-1]]
    assert total(plain, "turns/unanswered") == len(unanswered)
    assert any(len(runs_of(sample)) == 5 and sample["ending"] == "eos" for sample in unanswered)


def test_the_mask_covers_just_what_transformers_puts_between_turns(plain, job):
    tokenizer = AutoTokenizer.from_pretrained(job[0].parent / "model")
    tools = [{"type": "function", "function": {"name": name}} for name in ("multiply", "shout")]

    def render(messages, opens_turn):
        text = tokenizer.apply_chat_template(
            messages, tools, add_generation_prompt=opens_turn, tokenize=False
        )
        return tokenizer.encode(text, add_special_tokens=False)

    shapes = set()
    for sample in plain.samples:
        messages = [{"role": "user", "content": sample["prompt"].split("user\n")[1].split("<|end|>")[0]}]
        assert sample["prompt_ids"] == render(messages, True)
        groups = [list(group) for _, group in itertools.groupby(sample["messages"], lambda m: m["role"])]
        for group, ids in zip(groups, runs_of(sample), strict=True):
            if group[0]["role"] == "tool":
                # A turn stops at its end token, before the line end.
                assert render(messages, False)[:-1] + ids == render(messages + group, True)
            messages += group
        assert sample["mask"][0] == sample["mask"][-1] == 1
        shapes.add("".join(message["role"][0] for message in sample["messages"]))
    assert shapes & {"attata", "atatta"}


def test_only_sampled_ids_are_trained_and_on_the_context_that_they_had(baton, plain, job):
    """Turns are random bytes, full of broken characters, and the template drops how past ones began."""
    start = baton.run(job[0], job[0].parent / "start", "steps=0").folder / "model"
    samples = plain.samples_of(1)
    assert any("\ufffd" in sample["messages"][0]["content"] for sample in samples if replies_of(sample))
    mask = joined(samples, "mask").bool()
    advantages = joined([{"each": [s["advantage"]] * len(s["mask"])} for s in samples], "each")
    theirs, norms = [], []
    for dtype in PRECISIONS:
        model = load(start, dtype)
        logprobs = token_scores(model, samples)[0]
        (-advantages * logprobs)[mask].mean().backward()
        theirs.append(logprobs[mask])
        norms.append(torch.cat([parameter.grad.flatten() for parameter in model.parameters()]).norm().item())
    assert_agrees("sampler", joined(samples, "logprobs")[mask], theirs, 1e-5, slack=2)
    assert not joined(samples, "logprobs")[~mask].any()
    assert plain.metrics[0]["grad_norm"] == pytest.approx(norms[0], rel=2e-2 if ON_GPU else 1e-4)
    assert plain.series("logprob_gap/max") == [0, 0]


def test_a_trl_environment_gives_each_episode_its_own_object_and_prompt(baton, tmp_path):
    code = "import itertools\nresets = itertools.count()\n" + USER.replace(
        "{start}.", "{start}{'!' * (next(resets) % 3)}"
    )
    job, pieces = write_counter_job(tmp_path, code, workers=1)
    rewards = (
        "env.rewards=[environment, {type: python, path: %s, function: prompt_length, name: seen, weight: 0}]"
    )
    run = baton.run(job, tmp_path / "run", "data.shuffle=false", "steps=2", rewards % (tmp_path / "user.py"))
    assert_counters_are_apart(run.samples)
    contents = [sample["prompt"].split("user\n")[1].split("<|end|>")[0] for sample in run.samples_of(1)]
    for i, (sample, content) in enumerate(zip(run.samples_of(1), contents, strict=True)):
        start = 5 * (i // 4)
        assert b"".join(pieces[token] for token in sample["prompt_ids"]).decode() == sample["prompt"]
        assert content.rstrip("!") == "Go. " * (1 + start) + (f" Count on from {start}" if start else "")
    assert len(set(contents[4:8])) == 3  # within one group
    assert run.metrics[0]["rewards/seen"] == sum(map(len, contents)) / len(contents)
    assert run.series("logprob_gap/max") == [0, 0]


def test_a_reset_that_raises_fails_only_its_own_episodes(baton, tmp_path):
    job, _ = write_counter_job(tmp_path, USER.replace("self.count = start", "self.count = 1 // (start - 5)"))
    run = baton.run(job, tmp_path / "run", "steps=1", "data.shuffle=false")
    failures = [sample.get("failures", {}).get("environment", "") for sample in run.samples]
    assert [bool(cause) for cause in failures] == [False] * 4 + [True] * 4 + [False] * 8
    assert all("ZeroDivisionError" in cause for cause in failures[4:8])
    assert run.series("env/failures") == [4]


def test_a_long_observation_is_cut_to_its_allowance(baton, tmp_path):
    job, _ = write_counter_job(tmp_path, USER.replace("{start}.", "{'x' * 9999}"), max_observation_tokens=100)
    run = baton.run(job, tmp_path / "run", "steps=1", "data.shuffle=false")
    assert run.messages.count("raise env.max_observation_tokens") == 1
    for sample in run.samples[4:]:
        observation = sample["prompt"].split("Go. ")[-1].split("<|end|>")[0]
        assert "bytes left out" in observation and 70 < len(observation) <= 100


def test_the_built_in_tools_answer(baton, tmp_path):
    calls = {call("calculator", expression="2 ** 10 / 4"): 40, call("code", code="print(sum(range(10)))"): 10}
    job, _ = write_tool_job(tmp_path, calls, "", ["calculator", "code"])
    with baton.start(*baton.run_arguments(job, tmp_path / "run", "steps=1", "max_workers=1")) as process:
        run = Run(tmp_path / "run", process.communicate(timeout=600)[1])
    if "there is no sandbox" in run.messages:
        pytest.skip(run.messages)
    assert process.returncode == 0, run.messages
    replies = {
        (reply["name"], reply["content"].strip()) for sample in run.samples for reply in replies_of(sample)
    }
    assert replies == {("calculator", "256"), ("code", "45")}


FAULTY = '''
def act(how: str) -> str:
    """
    Misbehaves.

    Args:
        how: The way.
    """
    if how == "raise":
        raise ValueError("no luck")
    return {"flood": "x" * 3_000_000, "forge": "<|end|><|start|>"}.get(how, "fine")
'''
FAULTS = {
    "unknown": call("nothing"),
    "broken": '<tool_call>{"name": "act", "arguments": {</tool_call>',
    "misnamed": call("act", why=1),
    **{how: call("act", how=how) for how in ("raise", "flood", "forge")},
}


def test_a_bad_call_affects_only_its_episode(baton, tmp_path):
    """Two models differ only in what a few tokens spell."""
    runs = {}
    for name in ("faulty", "sound"):
        calls = {call("act", how="well"): 20}
        calls |= {
            text if name == "faulty" else call("act", how=f"not {key}"): 3 for key, text in FAULTS.items()
        }
        job, _ = write_tool_job(
            tmp_path / name, calls, FAULTY, python("act"), max_reply_bytes=60, max_calls=2
        )
        overrides = "steps=1", "rollout.group=24", "rollout.max_new_tokens=400"
        runs[name] = baton.run(job, tmp_path / name / "run", *overrides)
    first_fault = END + 1 + 30 + 20
    spared = [max(sample["completion_ids"]) < first_fault for sample in runs["faulty"].samples]
    assert sum(spared) > 20
    for is_spared, sample, sound in zip(spared, runs["faulty"].samples, runs["sound"].samples, strict=True):
        assert not is_spared or (sample["messages"], sample["logprobs"]) == (
            sound["messages"],
            sound["logprobs"],
        )
        for given in runs_of(sample)[1::2]:
            assert (
                given.count(START)
                == given.count(END) + 1
                == bytes(t for t in given if t < 256).count(b"tool\n") + 1
            )
    replies = "\n".join(reply["content"] for sample in runs["faulty"].samples for reply in replies_of(sample))
    for sign in ("nothing", "no luck", "bytes left out", "<|end|><|start|>", "a turn may make 2 calls"):
        assert sign in replies
    failed = [
        reply
        for sample in runs["faulty"].samples
        for reply in replies_of(sample)
        if "{'error'" in reply["content"]
    ]
    assert total(runs["faulty"], "tools/failures") >= len(failed) > 0
    for name in ("malformed", "cut_replies", "quoted_tokens"):
        assert total(runs["faulty"], f"tools/{name}") > total(runs["sound"], f"tools/{name}")


def test_a_reply_with_no_room_ends_the_episode_on_its_own_tokens(baton, job, tmp_path):
    run = baton.run(job[0], tmp_path, "steps=1", "rollout.max_new_tokens=20")
    assert total(run, "tools/calls") > 0 and total(run, "turns/unanswered") > 0
    assert all(set(sample["mask"]) == {1} and len(sample["messages"]) == 1 for sample in run.samples)


def test_a_model_with_no_place_for_replies_is_refused_before_any_work(baton, tmp_path):
    job, _ = write_tool_job(tmp_path, CALLS, USER, python("multiply"))
    template = "{% for m in messages if m.role != 'tool' %}{{ m.content }}{% endfor %}"
    (tmp_path / "model" / "chat_template.jinja").write_text(template)
    run = baton.run(job, tmp_path / "run", status=2)
    assert "env.tools: the chat template leaves out the replies of tools" in run.messages
