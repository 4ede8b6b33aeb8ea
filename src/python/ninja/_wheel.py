"""Writes wheels. It is installed so that the `ninja` wheel can be packed again from its files."""

from __future__ import annotations

import base64
import email
import hashlib
import stat
import struct
import sysconfig
import zipfile
from collections.abc import Mapping
from pathlib import Path

LICENSES = ("LICENSE", "misc/NOTICE")
# CMake and scikit-build-core take a `ninja-build` in preference to a `ninja`. A wheel has no links.
PROGRAMS = ("ninja", "ninja-build", "headroom")

_ELF_MAGIC = b"\x7fELF"
_ARCHITECTURES = {62: "x86_64", 183: "aarch64"}  # By the ELF header's e_machine.
_PT_INTERP = 3


def platform_tags(binary: bytes) -> list[str]:
    """Promises other systems only for a binary that needs no loader, and so no C library."""
    if not binary.startswith(_ELF_MAGIC):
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


def write_wheel(
    directory: Path,
    about: Mapping[str, str],
    platforms: list[str],
    installed: Mapping[str, bytes],
    outside: Mapping[str, bytes],
) -> Path:
    """The same arguments give the same bytes.

    `about` has METADATA and the licences, and `outside` what does not go into site-packages.
    """
    metadata = email.message_from_string(about["METADATA"])
    stem = f"{metadata['Name'].replace('-', '_')}-{metadata['Version']}"
    info = f"{stem}.dist-info"
    description = "Wheel-Version: 1.0\nGenerator: headroom\n"
    description += f"Root-Is-Purelib: {'true' if platforms == ['any'] else 'false'}\n"
    description += "".join(f"Tag: py3-none-{platform}\n" for platform in platforms)

    files = dict(installed)
    files |= {f"{stem}.data/{name}": content for name, content in outside.items()}
    files |= {f"{info}/{name}": text.encode() for name, text in sorted(about.items())}
    files[f"{info}/WHEEL"] = description.encode()
    record = "".join(_record_line(name, content) for name, content in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    wheel = directory / f"{stem}-py3-none-{'.'.join(platforms)}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            mode = 0o755 if content.startswith(_ELF_MAGIC) else 0o644
            entry.external_attr = (stat.S_IFREG | mode) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return wheel


def package_files(source: Path, target: str, binary: bytes | None = None) -> dict[str, bytes]:
    """The package in `source` as a wheel has it in `target`, with any binary in its `bin`."""
    modules = sorted([*source.glob("*.py"), source / "py.typed"])
    files = {f"{target}/{module.name}": module.read_bytes() for module in modules}
    return files | {f"{target}/bin/{name}": binary for name in PROGRAMS if binary}


def man_pages(source: Path, target: str = "data/share/man/man1") -> dict[str, bytes]:
    """By default they go where `man` looks when the scripts folder is on PATH."""
    return {f"{target}/{page.name}": page.read_bytes() for page in sorted(source.glob("*.1"))}


def write_stand_in(
    directory: Path, about: Mapping[str, str], binary: bytes, prefix_package: Path, manual: Path
) -> Path:
    """The `ninja` wheel. It has `ninja_headroom` under another name, so the two share no module."""
    files = package_files(Path(__file__).parent, "ninja")
    files |= package_files(prefix_package, "ninja/headroom", binary)
    files |= man_pages(manual, "ninja")  # To be packed again from there.
    outside = {f"scripts/{name}": binary for name in PROGRAMS} | man_pages(manual)
    return write_wheel(directory, about, platform_tags(binary), files, outside)
