"""The build backend (PEP 517) of the `ninja` wheel.

It is our own because the usual ones for C++ would install and run ninja to build it.
With `--config-settings binary=PATH` it packs that binary instead of compiling one.
"""

from __future__ import annotations

import re
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ninja._wheel import write_wheel

ROOT = Path(__file__).resolve().parents[2]
SDIST_FILES = (
    "CHANGELOG.md",
    "CMakeLists.txt",
    "LICENSE",
    "README.md",
    "configure.py",
    "pyproject.toml",
)
SDIST_FOLDERS = ("doc", "misc", "src", "tests")

Settings = Mapping[str, str]


def _version() -> str:
    header = (ROOT / "src/base/version.h").read_text()
    versions = dict(re.findall(r'k(\w+)Version = "([0-9.]+)"', header))
    return f"{versions['Ninja']}+headroom.{versions['Headroom']}"


def _metadata() -> str:
    return f"""\
Metadata-Version: 2.2
Name: ninja
Version: {_version()}
Summary: Headroom, a Ninja that does not run out of memory
License: Apache-2.0
Classifier: Operating System :: POSIX :: Linux
Classifier: Private :: Do Not Upload
Classifier: Typing :: Typed
Requires-Python: >=3.9
Description-Content-Type: text/markdown

{(ROOT / "README.md").read_text(encoding="utf-8")}"""


def _compile() -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, str(ROOT / "configure.py"), "--bootstrap", "--static"]
        if subprocess.run(command, cwd=scratch).returncode:
            sys.exit("could not compile ninja: see above")
        return Path(scratch, "ninja").read_bytes()


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: Settings | None = None
) -> str:
    info = Path(metadata_directory, f"ninja-{_version()}.dist-info")
    info.mkdir()
    (info / "METADATA").write_text(_metadata(), encoding="utf-8")
    return info.name


def build_wheel(
    wheel_directory: str,
    config_settings: Settings | None = None,
    metadata_directory: str | None = None,
) -> str:
    prebuilt = (config_settings or {}).get("binary")
    binary = Path(prebuilt).read_bytes() if prebuilt else _compile()
    license_text = (ROOT / "LICENSE").read_text()
    return write_wheel(Path(wheel_directory), binary, _metadata(), license_text).name


def _for_sdist(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return None if entry.name.endswith("/__pycache__") else entry


def build_sdist(sdist_directory: str, config_settings: Settings | None = None) -> str:
    stem = f"ninja-{_version()}"
    sdist = Path(sdist_directory, f"{stem}.tar.gz")
    with tarfile.open(sdist, "w:gz") as archive, tempfile.TemporaryDirectory() as scratch:
        metadata = Path(scratch, prepare_metadata_for_build_wheel(scratch), "METADATA")
        archive.add(metadata, f"{stem}/PKG-INFO", filter=_for_sdist)
        for name in SDIST_FILES + SDIST_FOLDERS:
            archive.add(ROOT / name, f"{stem}/{name}", filter=_for_sdist)
    return sdist.name
