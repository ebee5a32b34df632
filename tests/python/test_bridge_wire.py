"""What the Python worker says on its stream, as a pool hears it."""

import contextlib
import importlib
import json
import os
import socket
import subprocess
import sys
import textwrap

import pytest
from jobs import ROOT

SOURCE = '''
    def parse(text):
        try:
            return {}[text]
        except KeyError as error:
            raise ValueError("bad " + text * 10**5) from error

    def compute_score(solution_str):
        return parse(solution_str)

    async def look(text: str):
        """Looks.

        Args:
            text: For what.
        """
        return parse(text)
'''


@pytest.fixture
def worker(tmp_path, monkeypatch):
    """A function that makes one call of a worker with the reward and the tool above."""
    monkeypatch.syspath_prepend(ROOT / "python")
    frames = importlib.import_module("baton.bridge.wire")
    (tmp_path / "user.py").write_text(textwrap.dedent(SOURCE))
    item = {"type": "python", "name": "it", "path": str(tmp_path / "user.py"), "options": None}
    item |= {"style": "auto", "threads": False, "function": None}
    ours, theirs = socket.socketpair()
    command = [sys.executable, "-m", "baton.bridge", str(theirs.fileno())]
    variables = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    with subprocess.Popen(command, pass_fds=[theirs.fileno()], env=variables), contextlib.closing(ours):
        theirs.close()
        stream = ours.makefile("rb")

        def ask(message):
            ours.sendall(frames.frame(message))
            return json.loads(stream.read(int.from_bytes(stream.read(4), "big")))

        setup = {"rewards": [item], "tools": [item | {"function": "look"}], "environments": []}
        assert ask({"type": "setup", "version": 1, "timeout": 60} | setup)["type"] == "ready"
        with stream:
            yield ask


def test_a_reward_or_a_tool_that_raises_hands_over_its_traceback(worker):
    sample = {"completion": "x", "messages": None}
    score = {
        "type": "score",
        "id": 1,
        "reward": 0,
        "row": None,
        "answer": "",
        "source": "",
        "samples": [sample],
    }
    reward = worker(score)
    tool = worker({"type": "call", "id": 2, "name": "look", "arguments": {"text": "x"}, "episode": 0})
    assert "user.py:6: ValueError: bad xx" in reward["message"] and "\n" not in reward["message"]
    assert tool["failed"] and "Traceback" not in tool["content"]
    for reply, entry in ((reward, "line 9, in compute_score"), (tool, "line 17, in look")):
        text = reply["traceback"]
        parts = ["KeyError: 'x'", "direct cause", entry, "line 6, in parse", "ValueError: bad xx"]
        assert sorted(parts, key=text.index) == parts
        assert "bridge" + os.sep not in text and len(text) < 10**5
