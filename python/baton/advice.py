"""How to get a package that this interpreter lacks."""

import sys
import sysconfig
from pathlib import Path


def install_command(*packages: str) -> str:
    """pip refuses to change a distribution's own Python, so that needs an environment first."""
    names = " ".join(packages)
    if sys.prefix == sys.base_prefix and Path(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED").exists():
        return f"{sys.executable} -m venv env && . env/bin/activate && pip install {names}"
    return f"{sys.executable} -m pip install {names}"
