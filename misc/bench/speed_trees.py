"""Build folders for speed.py: manifests shaped like CMake's and GN's, already up to date.

Nothing is compiled. The files are empty and the two logs are written directly, which takes
seconds where a build would take hours.
"""

from __future__ import annotations

import os
import random
import struct
from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

SOURCES_PER_TARGET = 49  # With its archive, a target is 50 edges.
HEADERS_PER_TARGET = 12
SYSTEM_HEADERS = [f"sysroot/usr/include/c++/12/bits/header_{i}.h" for i in range(600)]
WARNINGS = (
    "-Wall -Wextra -Wno-unused-parameter -Wwrite-strings -Wcast-qual -Wimplicit-fallthrough "
    "-Wnon-virtual-dtor -Wsuggest-override -Wmisleading-indentation -Werror=date-time"
)
FLAGS = (
    "-fPIC -fvisibility-inlines-hidden -fdiagnostics-color -ffunction-sections -fdata-sections "
    f"-fno-exceptions -fno-rtti -O2 -g -DNDEBUG -std=c++20 {WARNINGS}"
)
OUTPUT_TIME = 1_700_000_100 * 10**9
SOURCE_TIME = 1_700_000_000 * 10**9


def command_hash(command: str) -> int:
    """The hash of build log v7, for commands of more than 48 bytes."""
    k0, k1, k2, mask = 0x2D358DCCAA6C78A5, 0x8BB84B93962EACC9, 0x4B33A62ED433D4A3, 2**64 - 1

    def mix(x: int, y: int) -> int:
        product = x * y
        return (product & mask) ^ (product >> 64)

    data = command.encode()
    size, left = len(data), len(data) % 48
    seed = 0xBDD89AA982704029
    a = b = c = seed ^ mix(seed ^ k0, k1) ^ size
    for q0, q1, q2, q3, q4, q5 in struct.iter_unpack("<6Q", data[: size - left]):
        a, b, c = mix(q0 ^ k0, q1 ^ a), mix(q2 ^ k1, q3 ^ b), mix(q4 ^ k2, q5 ^ c)
    state = a ^ b ^ c
    tail = struct.unpack("<6Q", data[size - left :].ljust(48))
    if left > 16:
        state = mix(tail[0] ^ k2, tail[1] ^ state ^ k1)
    if left > 32:
        state = mix(tail[2] ^ k2, tail[3] ^ state)
    u, v = struct.unpack("<2Q", data[-16:])
    product = (u ^ k1) * (v ^ state)
    return mix((product & mask) ^ k0 ^ size, (product >> 64) ^ k1)


@dataclass
class Target:
    """A library. Paths are relative to the source folder."""

    number: int

    @property
    def name(self) -> str:
        return f"module_{self.number}"

    @property
    def folder(self) -> str:
        return f"components/group_{self.number // 20}/{self.name}"

    def sources(self) -> list[str]:
        return [f"{self.folder}/source_file_{i}.cc" for i in range(SOURCES_PER_TARGET)]

    def headers(self) -> list[str]:
        return [f"{self.folder}/include/interface_{i}.h" for i in range(HEADERS_PER_TARGET)]

    def used(self) -> list[Target]:
        """The libraries beneath it."""
        below = range(self.number)
        return [Target(n) for n in random.Random(self.number).sample(below, min(len(below), 6))]

    def defines(self) -> str:
        return f"-D{self.name.upper()}_IMPLEMENTATION -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64"

    def includes(self, root: str) -> str:
        return " ".join(f"-I{root}/{t.folder}/include" for t in [self, *self.used()])


def create_files(folder: Path, paths: Iterable[str], mtime: int) -> None:
    made: set[str] = set()
    for path in paths:
        full = f"{folder}/{path}"
        if (parent := os.path.dirname(full)) not in made:
            os.makedirs(parent, exist_ok=True)
            made.add(parent)
        file = os.open(full, os.O_CREAT | os.O_WRONLY, 0o666)
        os.utime(file, ns=(mtime, mtime))
        os.close(file)


@dataclass
class Tree:
    """A build folder, and the logs that a build would have left in it."""

    folder: Path
    source_root: str  # As the manifest spells it.
    compiler: str
    sources: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    log: list[str] = field(default_factory=lambda: ["# ninja log v7\n"])
    deps: bytearray = field(default_factory=lambda: bytearray(b"# ninjadeps\n\4\0\0\0"))
    ids: dict[str, int] = field(default_factory=dict)

    def ran(self, output: str, command: str) -> None:
        self.outputs.append(output)
        self.log.append(f"0\t900\t{OUTPUT_TIME}\t{output}\t{command_hash(command):x}\n")

    def path_id(self, path: str) -> int:
        if path not in self.ids:
            padded = path.encode().ljust((len(path) + 3) // 4 * 4, b"\0")
            self.deps += struct.pack(f"<I{len(padded)}si", len(padded) + 4, padded, ~len(self.ids))
            self.ids[path] = len(self.ids)
        return self.ids[path]

    def compiled(self, target: Target, objects: list[str]) -> None:
        """Gives each object 100 system headers and 50 of the project's."""
        choice = random.Random(target.number)
        project = [h for t in [target, *target.used()] for h in t.headers()]
        system_ids, project_ids = (
            [self.path_id(f"{self.source_root}/{h}") for h in choice.sample(headers, len(headers))]
            for headers in (choice.sample(SYSTEM_HEADERS, 150), project)
        )
        for source, output in zip(target.sources(), objects):
            self.sources.append(f"{self.source_root}/{source}")
            output_id, skip = self.path_id(output), choice.randrange(30)
            inputs = [self.path_id(self.sources[-1]), *system_ids[skip:][:100]]
            inputs += (project_ids[skip:] + project_ids[:skip])[:50]
            self.deps += struct.pack("<IIq", 2**31 | 12 + 4 * len(inputs), output_id, OUTPUT_TIME)
            self.deps += array("I", inputs).tobytes()

    def finish(self) -> None:
        create_files(self.folder, self.outputs, OUTPUT_TIME)
        (self.folder / ".ninja_log").write_text("".join(self.log))
        (self.folder / ".ninja_deps").write_bytes(self.deps)
        (self.folder / "paths").write_text("\n".join(dict.fromkeys([*self.ids, *self.outputs])))


def write_cmake_shape(tree: Tree, targets: list[Target]) -> None:
    """One huge file, with a rule for each target and every flag repeated on every edge."""
    rules, builds, libraries = [], ["ninja_required_version = 1.5\ninclude rules.ninja\n"], []
    for target in targets:
        name, defines, includes = target.name, target.defines(), target.includes(tree.source_root)
        object_dir = f"{target.folder}/CMakeFiles/{name}.dir"
        rules.append(
            f"rule CXX_COMPILER__{name}_Release\n  depfile = $DEP_FILE\n  deps = gcc\n"
            f"  command = {tree.compiler} $DEFINES $INCLUDES $FLAGS -MD -MT $out -MF $DEP_FILE"
            " -o $out -c $in\n  description = Building CXX object $out\n\n"
            f"rule CXX_STATIC_LIBRARY_LINKER__{name}_Release\n"
            "  command = $PRE_LINK && ar qc $TARGET_FILE $LINK_FLAGS $in && $POST_BUILD\n"
            "  description = Linking CXX static library $TARGET_FILE\n  restat = $RESTAT\n\n"
        )
        order = f"cmake_object_order_depends_target_{name}"
        below = " ".join(f"cmake_object_order_depends_target_{t.name}" for t in target.used())
        builds.append(f"#{'=' * 77}\n# Object build statements for {name}\n\n")
        builds.append(f"build {order}: phony || {below or 'rules.ninja'}\n\n")
        objects = [f"{object_dir}/{os.path.basename(s)}.o" for s in target.sources()]
        for source, output in zip(target.sources(), objects):
            builds.append(
                f"build {output}: CXX_COMPILER__{name}_Release {tree.source_root}/{source}"
                f" || {order}\n  DEFINES = {defines}\n  DEP_FILE = {output}.d\n  FLAGS = {FLAGS}\n"
                f"  INCLUDES = {includes}\n  OBJECT_DIR = {object_dir}\n"
                f"  OBJECT_FILE_DIR = {object_dir}\n\n"
            )
            tree.ran(
                output,
                f"{tree.compiler} {defines} {includes} {FLAGS} -MD -MT {output} -MF {output}.d"
                f" -o {output} -c {tree.source_root}/{source}",
            )
        tree.compiled(target, objects)
        libraries.append(library := f"lib/lib{name}.a")
        builds.append(
            f"build {library}: CXX_STATIC_LIBRARY_LINKER__{name}_Release {' '.join(objects)}\n"
            f"  OBJECT_DIR = {object_dir}\n  POST_BUILD = :\n  PRE_LINK = :\n"
            f"  TARGET_FILE = {library}\n\nbuild {name}: phony {library}\n\n"
        )
        tree.ran(library, f": && ar qc {library}  {' '.join(objects)} && :")
    builds.append(f"build all: phony {' '.join(libraries)}\ndefault all\n")
    (tree.folder / "rules.ninja").write_text("".join(rules))
    (tree.folder / "build.ninja").write_text("".join(builds))


def write_gn_shape(tree: Tree, targets: list[Target]) -> None:
    """A subninja for each target, which sets the flags once for all its edges."""
    toolchain = [
        f"rule cxx\n  command = {tree.compiler} -MMD -MF ${{out}}.d ${{defines}} ${{include_dirs}}"
        " ${cflags} -c ${in} -o ${out}\n  description = CXX ${out}\n  depfile = ${out}.d\n"
        "  deps = gcc\nrule alink\n  command = rm -f ${out} && ar -rcsD ${out} @${out}.rsp\n"
        "  description = AR ${out}\n  rspfile = ${out}.rsp\n  rspfile_content = ${in}\n"
    ]
    aliases, libraries = [], []
    for target in targets:
        name, defines, includes = target.name, target.defines(), target.includes(tree.source_root)
        lines = [
            f"defines = {defines}\ninclude_dirs = {includes}\ncflags = {FLAGS}\n"
            f"label_name = {name}\ntarget_out_dir = obj/{target.folder}\n\n"
        ]
        objects = [f"obj/{source[:-3]}.o" for source in target.sources()]
        for source, output in zip(target.sources(), objects):
            lines.append(
                f"build {output}: cxx {tree.source_root}/{source}\n"
                f"  source_file_part = {os.path.basename(source)}\n"
                f"  source_name_part = {os.path.basename(source)[:-3]}\n"
            )
            tree.ran(
                output,
                f"{tree.compiler} -MMD -MF {output}.d {defines} {includes} {FLAGS}"
                f" -c {tree.source_root}/{source} -o {output}",
            )
        tree.compiled(target, objects)
        libraries.append(library := f"obj/{target.folder}/lib{name}.a")
        below = " ".join(f"obj/{t.folder}/lib{t.name}.a" for t in target.used())
        lines.append(f"\nbuild {library}: alink {' '.join(objects)} || {below}\n  arflags =\n")
        tree.ran(
            library,
            f"rm -f {library} && ar -rcsD {library} @{library}.rsp;rspfile={' '.join(objects)}",
        )
        subninja = tree.folder / f"obj/{target.folder}.ninja"
        subninja.parent.mkdir(parents=True, exist_ok=True)
        subninja.write_text("".join(lines))
        toolchain.append(f"subninja obj/{target.folder}.ninja\n")
        aliases.append(f"build {name}: phony {library}\n")
    (tree.folder / "toolchain.ninja").write_text("".join(toolchain))
    (tree.folder / "build.ninja").write_text(
        f"ninja_required_version = 1.7.2\nsubninja toolchain.ninja\n{''.join(aliases)}"
        f"build all: phony {' '.join(libraries)}\ndefault all\n"
    )


def generate(work: Path, shape: str, edges: int, compiler: Path) -> Path:
    """Makes the folder unless an earlier run did. Its file `paths` lists what a no-op must stat."""
    folder = work / "out" / f"{shape}-{edges}"
    if (folder / "paths").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    targets = [Target(n) for n in range(edges // (SOURCES_PER_TARGET + 1))]
    new = [t for t in targets if not (work / t.headers()[-1]).exists()]  # All trees share them.
    files = [path for target in new for path in target.sources() + target.headers()]
    create_files(work, SYSTEM_HEADERS + files, SOURCE_TIME)
    tree = Tree(folder, str(work) if shape == "cmake" else "../..", str(compiler))
    (write_cmake_shape if shape == "cmake" else write_gn_shape)(tree, targets)
    tree.finish()
    return folder
