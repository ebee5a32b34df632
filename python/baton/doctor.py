"""For `baton doctor`: prints a line about this interpreter, and a second with any remedy."""

import importlib.util
import platform
import sys

from baton.advice import install_command

# Python rewards and tools need no package.
PACKAGES = {"pyarrow": "Parquet files", "wandb": "Weights & Biases"}


def main() -> None:
    missing = {name: use for name, use in PACKAGES.items() if not importlib.util.find_spec(name)}
    report = f"{sys.executable} is Python {platform.python_version()}"
    if missing:
        report += f"; it runs rewards and tools, but not {' or '.join(missing.values())}"
        report += f"\n{install_command(*missing)}"
    sys.stdout.write(report)


if __name__ == "__main__":
    main()
