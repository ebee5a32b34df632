"""Writes a Parquet file's rows as JSONL, and its columns' types: `parquet.py SOURCE ROWS TYPES MAX_VALUES`.

The rows are as they are stored, and must stay so, since checkpoints hold a hash of their text. By the types,
text/data/arrow.c gives them back the form that they had before. Baton keeps both files by the source's
contents, so a change to what is written must raise PARQUET_FORMAT in orchestrator/data/cache.c.
"""

from __future__ import annotations

import array
import base64
import datetime
import importlib
import itertools
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from baton.advice import install_command

BATCH_ROWS = 2048
BATCH_BYTES = 16 << 20
ESCAPED = b'\\"' + bytes(range(32))  # the backslash first, since the others' escapes hold one
UNESCAPED = bytes(byte for byte in range(256) if byte not in ESCAPED)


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


to_json = json.JSONEncoder(
    ensure_ascii=False, check_circular=False, separators=(",", ":"), default=plain
).encode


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


class Encoder:
    """Gives the JSON of a whole column at once, with pyarrow's kernels. The bytes are those of `to_json`."""

    def __init__(self) -> None:
        self.arrow = importlib.import_module("pyarrow")
        self.compute = importlib.import_module("pyarrow.compute")
        self.text_type = self.arrow.large_string()

    def texts(self, items: list[str]) -> Any:
        # pyarrow.array would import pandas, which takes more memory than all the rest.
        encoded = [item.encode() for item in items]
        offsets = array.array("q", itertools.accumulate(map(len, encoded), initial=0))
        buffers = [None, self.arrow.py_buffer(offsets), self.arrow.py_buffer(b"".join(encoded))]
        return self.arrow.Array.from_buffers(self.text_type, len(items), buffers)

    def join(self, *parts: Any) -> Any:
        """Concatenates, row by row, columns and constant texts."""
        columns = [self.texts([part])[0] if isinstance(part, str) else part for part in (*parts, "")]
        return self.compute.binary_join_element_wise(*columns)

    def strings(self, column: Any) -> Any:
        data = column.buffers()[2]
        present = set(data.to_pybytes().translate(None, UNESCAPED)) if data else set()
        for byte in ESCAPED:
            if byte in present:
                column = self.compute.replace_substring(column, chr(byte), to_json(chr(byte))[1:-1])
        return self.join('"', column.cast(self.text_type), '"')

    def structs(self, column: Any) -> Any:
        parts: list[Any] = []
        for index, values in enumerate(column.flatten()):
            parts += [("," if parts else "{") + to_json(column.type[index].name) + ":", self.encode(values)]
        return self.join(*parts, "}")

    def lists(self, column: Any) -> Any:
        items = type(column).from_arrays(column.offsets, self.encode(column.values))
        return self.join("[", self.compute.binary_join(items, self.texts([","])[0]), "]")

    def one_by_one(self, column: Any) -> Any:
        mend = mender(self.arrow.types, column.type) or (lambda value: value)
        return self.texts([to_json(mend(value)) for value in column.to_pylist()])

    def encode(self, column: Any) -> Any:
        types, kind = self.arrow.types, column.type
        if types.is_string(kind) or types.is_large_string(kind):
            encoded = self.strings(column)
        elif types.is_integer(kind) or types.is_boolean(kind):
            encoded = column.cast(self.text_type)
        elif types.is_struct(kind) and kind.num_fields > 0:
            encoded = self.structs(column)
        elif types.is_list(kind) or types.is_large_list(kind):
            encoded = self.lists(column)
        else:
            return self.one_by_one(column)
        if column.null_count == 0:
            return encoded
        return self.compute.if_else(column.is_valid(), encoded, self.texts(["null"])[0])

    def lines(self, rows: Any) -> Any:
        """A buffer with a line for each row."""
        lines = self.join(self.encode(rows), "\n")
        _, offsets, data = lines.buffers()
        return data[: memoryview(offsets).cast("q")[len(lines)]]


class TooLargeError(Exception):
    def __init__(self, row: str, limit: int) -> None:
        super().__init__(f"{row} holds more than {limit} JSON values, which is the limit")


def inner_arrays(types: Any, column: Any) -> list[Any]:
    """The arrays one level within this one."""
    column = getattr(column, "storage", column)
    if types.is_struct(column.type):
        return list(column.flatten())
    if types.is_map(column.type):
        start, end = column.offsets[0].as_py(), column.offsets[-1].as_py()
        return list(column.values[start:end].flatten())
    return [column.flatten()] if hasattr(column.type, "value_field") else []


def count_items(types: Any, column: Any) -> int:
    """The items of its lists and maps, at any depth. Only they can give one row more values than another."""
    inner = inner_arrays(types, column)
    own = len(inner[0]) if inner and not types.is_struct(getattr(column, "storage", column).type) else 0
    return own + sum(count_items(types, each) for each in inner)


def check_sizes(types: Any, rows: Any, first: int, limit: int) -> None:
    """Refuses a row before its text is made. Baton counts exactly, once there is text."""
    if count_items(types, rows) <= limit:
        return
    if len(rows) == 1:
        raise TooLargeError(f"row {first + 1}", limit)
    half = len(rows) // 2
    check_sizes(types, rows[:half], first, limit)
    check_sizes(types, rows[half:], first + half, limit)


def batch_rows(metadata: Any, limit: int) -> int:
    """Fewer where rows are large. A few bytes of Parquet can stand for billions of values."""
    rows = BATCH_ROWS
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        values = max((group.column(i).num_values for i in range(group.num_columns)), default=0)
        if values > limit * group.num_rows:
            raise TooLargeError("a row", limit)
        share = max(values / limit, group.total_byte_size / BATCH_BYTES)
        if share > 1:
            rows = min(rows, max(1, int(group.num_rows / share)))
    return rows


def describe(types: Any, kind: Any, leaves: Iterator[Any]) -> object:
    """The type as text/data/arrow.h has it. Parquet's own columns are the leaves of Arrow's."""
    kind = getattr(kind, "storage_type", kind)
    if types.is_struct(kind):
        return {field.name: describe(types, field.type, leaves) for field in kind}
    if types.is_map(kind):
        describe(types, kind.key_type, leaves)
        return [describe(types, kind.item_type, leaves)]
    if hasattr(kind, "value_field"):
        return [describe(types, kind.value_type, leaves)]
    if next(leaves).logical_type.type == "JSON":
        return "json"
    return "null" if types.is_null(kind) else "other"


def write_synced(path: str, pieces: Iterable[Any]) -> None:
    with open(path, "wb") as out:
        out.writelines(pieces)
        out.flush()
        os.fsync(out.fileno())


def read_lines(file: Any, limit: int) -> Iterator[Any]:
    encoder, first = Encoder(), 0
    for batch in file.iter_batches(batch_size=batch_rows(file.metadata, limit), use_threads=False):
        rows = encoder.arrow.StructArray.from_arrays(batch.columns, fields=list(batch.schema))
        check_sizes(encoder.arrow.types, rows, first, limit)
        yield encoder.lines(rows)
        first += len(rows)


def convert(source: str, rows_path: str, types_path: str, limit: str) -> None:
    # A buffer size makes it read a row group a little at a time.
    file = importlib.import_module("pyarrow.parquet").ParquetFile(
        source, buffer_size=1 << 20, pre_buffer=False
    )
    write_synced(rows_path, read_lines(file, int(limit)))
    arrow = importlib.import_module("pyarrow")
    leaves = map(file.schema.column, itertools.count())
    types = describe(arrow.types, arrow.struct(list(file.schema_arrow)), leaves)
    write_synced(types_path, [to_json(types).encode()])


def main() -> int:
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # the others keep what is freed
    try:
        convert(*sys.argv[1:])
    except ImportError as error:
        print(f"Parquet needs pyarrow ({error}): run `{install_command('pyarrow')}`")
    except TooLargeError as error:
        print(error)
    except Exception as error:  # pyarrow's errors have many classes
        print("cannot convert from Parquet:", *str(error).split())
    else:
        return 0
    return 1


if __name__ == "__main__":
    sys.exit(main())
