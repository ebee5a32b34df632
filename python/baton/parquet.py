"""Writes the rows of a Parquet file as JSONL: `parquet.py SOURCE TARGET`.

Baton keeps the result by the source's contents. So a change to what is written here must raise
PARQUET_FORMAT in orchestrator/data/cache.c.
"""

from __future__ import annotations

import base64
import contextlib
import datetime
import importlib
import json
import os
import sys
import uuid
from collections.abc import Callable, Iterator
from typing import Any

BATCH_ROWS = 1024


def plain(value: object) -> object:
    """What stands for a value that JSON has no type for."""
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return base64.b64encode(value).decode()
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    item = getattr(value, "item", None)  # a NumPy scalar, as older pyarrows give for 16-bit floats
    return item() if item else str(value)


def key_text(key: object) -> object:
    return key if isinstance(key, (str, int, float)) else plain(key)


def mender(types: Any, kind: Any) -> Callable[[Any], Any] | None:
    """Turns the maps within a value of this type from lists of pairs into objects. None if it has none."""
    if types.is_map(kind):
        mend = mender(types, kind.item_type) or (lambda value: value)
        return lambda pairs: None if pairs is None else {key_text(key): mend(value) for key, value in pairs}
    if types.is_struct(kind):
        fields = {field.name: found for field in kind if (found := mender(types, field.type))}
        if fields:
            return lambda row: row and {**row, **{name: each(row[name]) for name, each in fields.items()}}
    elif hasattr(kind, "value_field") and (mend_item := mender(types, kind.value_type)):
        return lambda items: items and [mend_item(item) for item in items]
    return None


def read_rows(source: str) -> Iterator[dict[str, Any]]:
    arrow = importlib.import_module("pyarrow")
    # A buffer size makes it read a row group a little at a time.
    table = importlib.import_module("pyarrow.parquet").ParquetFile(
        source, buffer_size=1 << 20, pre_buffer=False
    )
    mend = mender(arrow.types, arrow.struct(list(table.schema_arrow)))
    for batch in table.iter_batches(batch_size=BATCH_ROWS, use_threads=False):
        rows = batch.to_pylist()
        yield from map(mend, rows) if mend else rows


def convert(source: str, target: str) -> None:
    """The target appears whole or not at all."""
    encode = json.JSONEncoder(
        ensure_ascii=False, check_circular=False, separators=(",", ":"), default=plain
    ).encode
    partial = f"{target}.partial-{uuid.uuid4().hex}"
    try:
        with open(partial, "w", encoding="utf-8", newline="\n") as out:
            out.writelines(encode(row) + "\n" for row in read_rows(source))
            out.flush()
            os.fsync(out.fileno())
        os.replace(partial, target)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(partial)


def main() -> int:
    try:
        convert(*sys.argv[1:])
    except ImportError as error:
        print(f"Parquet needs pyarrow ({error}): run `{sys.executable} -m pip install pyarrow`")
    except Exception as error:  # pyarrow's errors have many classes
        print("cannot convert from Parquet:", *str(error).split())
    else:
        return 0
    return 1


if __name__ == "__main__":
    sys.exit(main())
