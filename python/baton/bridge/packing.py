"""msgpack without extension types, so that the user's interpreter needs no package for it."""

from __future__ import annotations

from struct import Struct
from typing import Any

_NUMBERS = {first: Struct(">" + code) for first, code in enumerate("fdBHIQbhiq", 0xCA)}
_BYTE, _SHORT, _WORD = (_NUMBERS[first] for first in (0xCC, 0xCD, 0xCE))
_SIZES = {
    **{0xC4: _BYTE, 0xC5: _SHORT, 0xC6: _WORD},  # bytes
    **{0xD9: _BYTE, 0xDA: _SHORT, 0xDB: _WORD},  # text
    **{0xDC: _SHORT, 0xDD: _WORD},  # list
    **{0xDE: _SHORT, 0xDF: _WORD},  # map
}
_CONSTANTS = {0xC0: None, 0xC2: False, 0xC3: True}
_REAL, _INTEGER, _HEAD = Struct(">Bd"), Struct(">Bq"), Struct(">BI")
MAX_DEPTH = 64


def _read_list(data: bytes, at: int, count: int) -> tuple[list[Any], int]:
    items = []
    for _ in range(count):
        item, at = _read(data, at)
        items.append(item)
    return items, at


def _read_map(data: bytes, at: int, count: int) -> tuple[dict[Any, Any], int]:
    entries = {}
    for _ in range(count):
        key, at = _read(data, at)
        entries[key], at = _read(data, at)
    return entries, at


def _read(data: bytes, at: int) -> tuple[Any, int]:
    first = data[at]
    at += 1
    if 0xA0 <= first < 0xC0:
        end = at + first - 0xA0
        return data[at:end].decode("utf-8", "replace"), end
    if first < 0x80:
        return first, at
    if first < 0xA0:
        return (_read_map if first < 0x90 else _read_list)(data, at, first & 0x0F)
    if first in _CONSTANTS:
        return _CONSTANTS[first], at
    if first >= 0xE0:
        return first - 0x100, at
    if first in _NUMBERS:
        number = _NUMBERS[first]
        return number.unpack_from(data, at)[0], at + number.size
    (size,) = _SIZES[first].unpack_from(data, at)
    at += _SIZES[first].size
    if first >= 0xDC:
        return (_read_list if first < 0xDE else _read_map)(data, at, size)
    body = data[at : at + size]
    return (body.decode("utf-8", "replace") if first >= 0xD9 else body), at + size


def unpack(data: bytes) -> Any:
    return _read(data, 0)[0]


def _write_head(out: bytearray, size: int, short: int, limit: int, long: int) -> None:
    if size < limit:
        out.append(short + size)
    else:
        out += _HEAD.pack(long, size)


def _write(out: bytearray, value: Any, depth: int) -> None:
    if isinstance(value, str):
        text = value.encode("utf-8", "replace")
        _write_head(out, len(text), 0xA0, 32, 0xDB)
        out += text
    elif isinstance(value, float):
        out += _REAL.pack(0xCB, value)
    elif value is None or isinstance(value, bool):
        out.append(0xC0 if value is None else 0xC2 + value)
    elif isinstance(value, int) and -(2**63) <= value < 2**63:
        out += _INTEGER.pack(0xD3, value)
    elif depth >= MAX_DEPTH:
        _write(out, "...", depth)
    elif isinstance(value, dict):
        _write_head(out, len(value), 0x80, 16, 0xDF)
        for key, item in value.items():
            _write(out, str(key), depth + 1)
            _write(out, item, depth + 1)
    elif isinstance(value, (list, tuple)):
        _write_head(out, len(value), 0x90, 16, 0xDD)
        for item in value:
            _write(out, item, depth + 1)
    else:
        _write(out, value.tolist() if hasattr(value, "tolist") else str(value), depth + 1)


def pack(value: Any) -> bytearray:
    """Tensors and arrays go as lists, and whatever else msgpack has no form for as its text."""
    out = bytearray()
    _write(out, value, 0)
    return out
