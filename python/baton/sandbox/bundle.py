"""Prints where this interpreter lives, a line for each place; then a NUL, and this package compiled."""

import marshal
import os
import sys
from pathlib import Path

if __name__ == "__main__":
    home = os.path.dirname(os.path.dirname(os.path.realpath(sys.executable)))
    places = [sys.executable, *sorted({sys.prefix, sys.base_prefix, home} - {"/", "/usr"})]
    files = Path(__file__).parent.glob("*.py")
    codes = {file.stem: marshal.dumps(compile(file.read_bytes(), file.name, "exec")) for file in files}
    sys.stdout.buffer.write(os.fsencode("\n".join(places)) + b"\0" + marshal.dumps(codes))
