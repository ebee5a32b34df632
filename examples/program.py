#!/usr/bin/env python3
"""A reward and a tool in a program that speaks the protocol of docs/protocol.md. It needs `msgpack`.

env:
  rewards: [{type: program, path: program.py}]
  tools: [{type: program, path: program.py}]
"""

import sys
from typing import Any

import msgpack  # type: ignore[import-untyped]

Message = dict[str, Any]

REVERSE = {
    "type": "function",
    "function": {
        "name": "reverse",
        "description": "Writes a text backwards.",
        "parameters": {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
    },
}


def answer(request: Message) -> Message:
    if request["type"] == "setup":
        return {"type": "ready", "version": 1, "tools": [{"schema": REVERSE}] if request["tools"] else []}
    if request["type"] == "call":
        return {"type": "result", "content": request["arguments"]["text"][::-1]}
    ends_well = [sample["completion"].rstrip().endswith(request["answer"]) for sample in request["samples"]]
    return {"type": "result", "values": ends_well}


def main() -> None:
    while header := sys.stdin.buffer.read(4):
        request = msgpack.unpackb(sys.stdin.buffer.read(int.from_bytes(header, "big")))
        try:
            reply = answer(request)
        except Exception as error:
            reply = {"type": "error", "message": repr(error)}
        body = msgpack.packb({"id": request.get("id"), **reply})
        sys.stdout.buffer.write(len(body).to_bytes(4, "big") + body)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
