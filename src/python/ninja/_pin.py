"""Has isolated builds that require `ninja` install this copy of it."""

from __future__ import annotations

import os
from importlib.metadata import distribution
from pathlib import Path

from . import _executable
from ._wheel import LICENSES, write_stand_in


def pin_isolated_builds(folder: Path) -> None:
    """A constraint on builds reaches neither a lock file nor what is installed."""
    installed = distribution("ninja")
    about = {
        name: installed.read_text(name) or ""
        for name in ("METADATA", *(f"licenses/{name}" for name in LICENSES))
    }
    package = Path(__file__).parent
    wheel = write_stand_in(folder, about, _executable().read_bytes(), package / "headroom", package)
    constraints = folder / "constraints.txt"
    constraints.write_text(f"ninja @ {wheel.as_uri()}\n")
    for name in ("PIP_BUILD_CONSTRAINT", "UV_BUILD_CONSTRAINT"):
        # As a URL, a path has no space to be taken for a separator.
        os.environ[name] = f"{os.environ.get(name, '')} {constraints.as_uri()}".strip()
