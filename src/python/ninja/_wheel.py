"""Packs this package and a binary into a wheel, from the source tree or from an installed copy."""

from __future__ import annotations

import base64
import email
import hashlib
import stat
import struct
import sysconfig
import zipfile
from pathlib import Path

_ARCHITECTURES = {62: "x86_64", 183: "aarch64"}  # By the ELF header's e_machine.
_PT_INTERP = 3


def platform_tags(binary: bytes) -> list[str]:
    """Promises other systems only for a binary that needs no loader, and so no C library."""
    if not binary.startswith(b"\x7fELF"):
        raise ValueError("the binary to pack is not a Linux executable")
    machine, table, entry_size, entries = struct.unpack_from("<18xH12xQ14xHH", binary)
    architecture = _ARCHITECTURES.get(machine)
    if architecture is None:
        return [sysconfig.get_platform().replace("-", "_")]
    segments = (struct.unpack_from("<I", binary, table + i * entry_size) for i in range(entries))
    if (_PT_INTERP,) in segments:
        return [f"linux_{architecture}"]
    return [
        f"{libc}_{architecture}" for libc in ("manylinux2014", "manylinux_2_17", "musllinux_1_1")
    ]


def _record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
    return f"{name},sha256={digest.decode()},{len(content)}\n"


def write_wheel(directory: Path, binary: bytes, metadata: str, license_text: str) -> Path:
    """The same arguments give the same bytes."""
    stem = f"ninja-{email.message_from_string(metadata)['Version']}"
    info, scripts = f"{stem}.dist-info", f"{stem}.data/scripts"
    platforms = platform_tags(binary)
    description = "Wheel-Version: 1.0\nGenerator: headroom\nRoot-Is-Purelib: false\n"
    description += "".join(f"Tag: py3-none-{platform}\n" for platform in platforms)

    package = Path(__file__).parent
    sources = sorted([*package.glob("*.py"), package / "py.typed"])
    files = {f"ninja/{source.name}": source.read_bytes() for source in sources}
    # CMake and scikit-build-core take a `ninja-build` in preference to a `ninja`.
    names = ("ninja", "ninja-build", "headroom")
    programs = [f"{folder}/{name}" for folder in (scripts, "ninja/bin") for name in names]
    files |= dict.fromkeys(programs, binary)
    files |= {
        f"{info}/licenses/LICENSE": license_text.encode(),
        f"{info}/METADATA": metadata.encode(),
        f"{info}/WHEEL": description.encode(),
    }
    record = "".join(_record_line(name, content) for name, content in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    wheel = directory / f"{stem}-py3-none-{'.'.join(platforms)}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            mode = 0o755 if name in programs else 0o644
            entry.external_attr = (stat.S_IFREG | mode) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return wheel
