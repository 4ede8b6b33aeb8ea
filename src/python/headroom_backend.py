"""The build backends (PEP 517) of our two distributions.

`published` makes `ninja-headroom`, which lives beside any other ninja. `stand_in` makes a wheel
named `ninja`, which replaces PyPI's. They are our own because the usual backends for C++ would
install and run ninja to build it.

With `--config-settings binary=PATH` they pack that binary instead of compiling one, and with
`binary=none` the first makes the wheel for systems that Headroom does not run on.
"""

from __future__ import annotations

import abc
import re
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ninja._wheel import (
    LICENSES,
    man_pages,
    package_files,
    platform_tags,
    write_stand_in,
    write_wheel,
)

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
PACKAGE = HERE / "ninja_headroom"
MANUAL = ROOT / "doc"
HOOK = "_ninja_headroom_hook"
SDIST_FILES = ("CHANGELOG.md", "CMakeLists.txt", "LICENSE", "README.md", "configure.py")
SDIST_FOLDERS = ("doc", "misc", "src", "tests")

# Lock files take one wheel's requirements for all, so every wheel has this, and a marker decides.
WITHOUT_A_BINARY = (
    'sys_platform != "linux" or (platform_machine != "x86_64" and platform_machine != "aarch64")'
)

Settings = Mapping[str, str]


def _read(name: str) -> str:
    return (ROOT / name).read_text(encoding="utf-8")


def _compile() -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, str(ROOT / "configure.py"), "--bootstrap", "--static"]
        if subprocess.run(command, cwd=scratch).returncode:
            sys.exit("could not compile ninja: see above")
        return Path(scratch, "ninja").read_bytes()


def _binary(settings: Settings) -> bytes | None:
    prebuilt = settings.get("binary")
    if not prebuilt:
        return _compile() if sys.platform == "linux" else None
    return None if prebuilt == "none" else Path(prebuilt).read_bytes()


def _for_sdist(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return None if entry.name.endswith("/__pycache__") else entry


class Backend(abc.ABC):
    """The hooks that a frontend calls."""

    _attribute: str  # What this module calls the instance.

    def __init__(self, name: str, version: str, fields: list[str], readme: str) -> None:
        self._stem = f"{name.replace('-', '_')}-{version}"
        lines = [
            "Metadata-Version: 2.4",
            f"Name: {name}",
            f"Version: {version}",
            "Summary: Headroom, a Ninja that does not run out of memory",
            "License-Expression: Apache-2.0",
            *(f"License-File: {file}" for file in LICENSES),
            "Classifier: Operating System :: POSIX :: Linux",
            "Classifier: Topic :: Software Development :: Build Tools",
            "Classifier: Typing :: Typed",
            *fields,
            "Requires-Python: >=3.9",
            "Description-Content-Type: text/markdown",
        ]
        self._metadata = "\n".join([*lines, "", _read(readme)])

    @abc.abstractmethod
    def _write_wheel(self, directory: Path, about: dict[str, str], binary: bytes | None) -> Path:
        """Packs the binary, or nothing that runs if there is none."""

    def prepare_metadata_for_build_wheel(
        self, metadata_directory: str, config_settings: Settings | None = None
    ) -> str:
        info = Path(metadata_directory, f"{self._stem}.dist-info")
        info.mkdir()
        (info / "METADATA").write_text(self._metadata, encoding="utf-8")
        return info.name

    def build_wheel(
        self,
        wheel_directory: str,
        config_settings: Settings | None = None,
        metadata_directory: str | None = None,
    ) -> str:
        about = {"METADATA": self._metadata} | {f"licenses/{n}": _read(n) for n in LICENSES}
        try:
            binary = _binary(config_settings or {})
            return self._write_wheel(Path(wheel_directory), about, binary).name
        except (OSError, ValueError) as error:
            sys.exit(f"cannot make {self._stem}: {error}")

    def build_sdist(self, sdist_directory: str, config_settings: Settings | None = None) -> str:
        sdist = Path(sdist_directory, f"{self._stem}.tar.gz")
        # The sdist is the whole tree, whose top must choose the backend that made it.
        backend = f"{__name__}:{self._attribute}"
        pyproject = re.sub(rf"{__name__}:\w+", backend, _read("pyproject.toml"))
        with tarfile.open(sdist, "w:gz") as archive, tempfile.TemporaryDirectory() as scratch:
            for name, text in {"PKG-INFO": self._metadata, "pyproject.toml": pyproject}.items():
                Path(scratch, name).write_text(text, encoding="utf-8")
                archive.add(Path(scratch, name), f"{self._stem}/{name}", filter=_for_sdist)
            for name in SDIST_FILES + SDIST_FOLDERS:
                archive.add(ROOT / name, f"{self._stem}/{name}", filter=_for_sdist)
        return sdist.name


class Published(Backend):
    _attribute = "published"

    def _write_wheel(self, directory: Path, about: dict[str, str], binary: bytes | None) -> Path:
        files = package_files(PACKAGE, PACKAGE.name, binary)
        if binary is None:
            return write_wheel(directory, about, ["any"], files, {})
        files[f"{HOOK}.py"] = (HERE / f"{HOOK}.py").read_bytes()
        files["ninja_headroom.pth"] = f"import {HOOK}\n".encode()
        outside = {"scripts/headroom": binary} | man_pages(MANUAL)
        return write_wheel(directory, about, platform_tags(binary), files, outside)


class StandIn(Backend):
    _attribute = "stand_in"

    def _write_wheel(self, directory: Path, about: dict[str, str], binary: bytes | None) -> Path:
        if binary is None:
            raise ValueError("it needs a binary, and so Linux; ninja-headroom installs anywhere")
        return write_stand_in(directory, about, binary, PACKAGE, MANUAL)


_VERSIONS = dict(re.findall(r'k(\w+)Version = "([0-9.]+)"', _read("src/base/version.h")))

published = Published(
    "ninja-headroom",
    _VERSIONS["Headroom"],
    [f"Requires-Dist: ninja; {WITHOUT_A_BINARY}"],
    readme="src/python/README.md",
)
stand_in = StandIn(
    "ninja",
    f"{_VERSIONS['Ninja']}+headroom.{_VERSIONS['Headroom']}",
    ["Classifier: Private :: Do Not Upload"],
    readme="README.md",
)
