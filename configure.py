#!/usr/bin/env python3
"""Writes a build.ninja that builds ./ninja. Honours CXX, CXXFLAGS and LDFLAGS."""

from __future__ import annotations

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

SCRIPT = Path(os.path.relpath(__file__))
SOURCE = SCRIPT.parent / "src"
sys.path.insert(0, str(SOURCE / "python"))

from ninja.ninja_syntax import Writer, escape  # noqa: E402

# Until it is built, nothing watches memory for us, and each compiler takes up to 600 MiB.
MOST_BOOTSTRAP_JOBS = 4


@dataclass
class Toolchain:
    compile: list[str]
    link: list[str]
    libraries: list[str]


def choose_toolchain(options: argparse.Namespace) -> Toolchain:
    compiler = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    if not shutil.which(compiler[0]):
        sys.exit(f"{compiler[0]}: not found; install g++ 11, clang 14 or later, or set CXX")
    flags = ["-std=c++20", "-O2", "-DNDEBUG", "-pthread", f"-I{SOURCE}"]
    flags += ["-DHEADROOM_HAVE_LIBCGROUP"] if options.with_libcgroup else []
    flags += shlex.split(os.environ.get("CXXFLAGS", ""))
    # Loading the shared C++ library would take longer than a whole small build.
    libraries = ["-static", "-s"] if options.static else ["-static-libstdc++", "-static-libgcc"]
    libraries += ["-lcgroup"] if options.with_libcgroup else []
    libraries += ["-Wl,--gc-sections", *shlex.split(os.environ.get("LDFLAGS", ""))]
    return Toolchain([*compiler, *flags, "-c"], [*compiler, *flags], libraries)


def find_modules() -> dict[Path, list[Path]]:
    modules: dict[Path, list[Path]] = {}
    for source in sorted(SOURCE.rglob("*.cc")):
        if not source.stem.endswith(("_test", "_fuzz")):
            modules.setdefault(source.parent, []).append(source)
    return modules


def write_manifest(toolchain: Toolchain, modules: dict[Path, list[Path]], again: list[str]) -> None:
    def command(words: list[str]) -> str:
        return escape(shlex.join(words))

    with open("build.ninja", "w") as file:
        manifest = Writer(file)
        manifest.comment(f"Written by {SCRIPT.name}.")
        manifest.variable("builddir", "build-bootstrap")
        compile_command = f"{command(toolchain.compile)} -MMD -MF $out.d $in -o $out"
        manifest.rule("cxx", compile_command, "CXX $out", depfile="$out.d", deps="gcc")
        link_command = f"{command(toolchain.link)} $in -o $out {command(toolchain.libraries)}"
        manifest.rule("link", link_command, "LINK $out")
        manifest.rule("configure", command(again), "CONFIGURE", generator=True)
        objects = []
        for module, sources in modules.items():
            for source in sources:
                output = f"$builddir/{module.name}/{source.stem}.o"
                objects += manifest.build(output, "cxx", [escape(str(source))])
        manifest.build("ninja", "link", objects)
        # A folder's time changes when a file is added to it or removed.
        manifest.build("build.ninja", "configure", [escape(str(p)) for p in (SCRIPT, *modules)])
        manifest.default("ninja")


def bootstrap(toolchain: Toolchain, modules: dict[Path, list[Path]], jobs: int) -> None:
    """Compiles each module as one unit, so that the standard headers are read once for it."""

    def compile_module(module: Path) -> str:
        print(f"Compiling {module}\n", end="", flush=True)
        unit = Path(scratch, f"{module.name}.cc")
        names = [source.relative_to(SOURCE) for source in modules[module]]
        unit.write_text("".join(f'#include "{name}"\n' for name in names))
        # No warnings: g++ takes the included sources for headers, and objects to them as such.
        subprocess.run([*toolchain.compile, "-w", str(unit), "-o", f"{unit}.o"], check=True)
        return f"{unit}.o"

    largest_first = sorted(modules, key=lambda m: -sum(s.stat().st_size for s in modules[m]))
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(jobs) as pool:
        objects = list(pool.map(compile_module, largest_first))
        subprocess.run([*toolchain.link, *objects, "-o", "ninja", *toolchain.libraries], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "--bootstrap", action="store_true", help="also build ./ninja now, with the compiler alone"
    )
    parser.add_argument(
        "-j",
        type=int,
        default=min(len(os.sched_getaffinity(0)), MOST_BOOTSTRAP_JOBS),
        help="compilers to run at once while bootstrapping (default: %(default)s)",
    )
    linking = parser.add_mutually_exclusive_group()
    linking.add_argument("--static", action="store_true", help="link statically, to run anywhere")
    linking.add_argument("--with-libcgroup", action="store_true", help="support --memory-isolate")
    options = parser.parse_args()
    if options.j < 1:
        parser.error("-j must be at least 1")

    toolchain, modules = choose_toolchain(options), find_modules()
    settings = [f"{name}={os.environ.get(name, '')}" for name in ("CXX", "CXXFLAGS", "LDFLAGS")]
    arguments = [argument for argument in sys.argv[1:] if argument != "--bootstrap"]
    write_manifest(toolchain, modules, ["env", *settings, sys.executable, str(SCRIPT), *arguments])
    if not os.path.lexists("headroom"):
        os.symlink("ninja", "headroom")
    if options.bootstrap:
        try:
            bootstrap(toolchain, modules, options.j)
        except subprocess.CalledProcessError as error:
            sys.exit(f"Failed with status {error.returncode}: {shlex.join(error.cmd)}")
        print("Built ./ninja. From now on it can rebuild itself.")


if __name__ == "__main__":
    main()
