"""What a build backend needs of us beyond `enable()`."""

from __future__ import annotations

import contextlib
import os
import shutil
from pathlib import Path

from . import _PROGRAMS, _offer, enable

# Their editable installs can run ninja at each import, by the path that it had during the build.
_REBUILDING_BACKENDS = ("mesonpy", "scikit_build_core")


def enable_for(backend: str) -> None:
    """An isolated build's environment is soon deleted, so an editable install gets its own copy."""
    if enable() and backend in _REBUILDING_BACKENDS and _is_editable_build():
        with contextlib.suppress(OSError):  # A read-only source is still built.
            _offer(_copy_programs(Path(".ninja-headroom").absolute()))


def _is_editable_build() -> bool:
    # pip names the hook in an argument, and uv in the script after -c, which sys.argv lacks.
    return b"build_editable" in Path("/proc/self/cmdline").read_bytes()


def _copy_programs(folder: Path) -> Path:
    programs = folder / "bin"
    programs.mkdir(parents=True, exist_ok=True)
    (folder / ".gitignore").write_text("*\n")
    for program in _PROGRAMS.iterdir():
        # The last copy may be running, and then cannot be written to.
        fresh = shutil.copy(program, folder / f"{os.getpid()}.new")
        os.replace(fresh, programs / program.name)
    return programs
