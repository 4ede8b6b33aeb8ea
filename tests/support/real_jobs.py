"""Large jobs of real programs. Each writes its inputs, and returns a command that makes `out`."""

from __future__ import annotations

import subprocess
from collections.abc import Callable
from pathlib import Path

LOPSIDED = Path(__file__).resolve().parents[1] / "workloads" / "lopsided"
Prepare = Callable[[Path], str]


def shell(command: str, folder: Path) -> None:
    subprocess.run(command, shell=True, cwd=folder, check=True)


def cxx(compiler: str, name: str) -> Prepare:
    flags = "-std=c++17 -O0 -g -I/usr/include/eigen3"
    return lambda _: f"{compiler} {flags} -c {LOPSIDED}/heavy/{name}.cpp -o out"


def cuda(name: str) -> Prepare:
    """It is stripped, since a symbol holds the name of a temporary file."""
    return lambda _: f"nvcc -std=c++17 -arch=sm_80 -c {LOPSIDED}/cuda/{name}.cu -o out && strip out"


def link(linker: str) -> Prepare:
    """320,000 functions with long names, each in a section of its own."""

    def prepare(folder: Path) -> str:
        (folder / "main.c").write_text("int main(void) { return 0; }\n")
        for part in range(16):
            names = [f"a_name_as_long_as_a_template_gives_{part}_{i}" for i in range(20_000)]
            (folder / f"part{part}.s").write_text(
                "".join(
                    f'.section .text.{name},"ax"\n.globl {name}\n{name}: .quad {names[i // 2]}\n'
                    for i, name in enumerate(names)
                )
                + '.section .note.GNU-stack,""\n'
            )
        shell("gcc -c main.c part*.s", folder)
        return f"gcc -no-pie -fuse-ld={linker} *.o -o out"

    return prepare


def rust(folder: Path) -> str:
    derive = "#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Default)]"
    fields = "a: String, b: Vec<u32>, c: Option<u64>, d: (u8, i16)"
    (folder / "lib.rs").write_text(
        "".join(f"{derive}\npub struct S{i} {{ {fields} }}\n" for i in range(900))
    )
    return "rustc --crate-type=lib -g lib.rs -o out"


def go(folder: Path) -> str:
    body = (
        "{ s := 0; for i, v := range x { if v > i { s += v * N } else { s -= x[i/2] } }; return s }"
    )
    (folder / "a.go").write_text(
        "package a\n"
        + "".join(f"func F{i}(x []int) int {body.replace('N', str(i))}\n" for i in range(12_000))
    )
    return "go tool compile -p a -o out a.go"


def python(folder: Path) -> str:
    (folder / "a.py").write_text(
        "import hashlib\n"
        "rows = [{'id': i, 'name': f'row {i}', 'tags': [i % 7, i % 11]} for i in range(700_000)]\n"
        "digest = hashlib.sha256()\n"
        "for row in rows: digest.update(repr(row).encode())\n"
        "print(digest.hexdigest())\n"
    )
    return "python3 a.py >out"


def node(folder: Path) -> str:
    (folder / "a.js").write_text(
        "const rows = Array.from({length: 15e5}, (_, i) => ({i, name: 'row ' + i, t: [i % 7]}));\n"
        "const digest = require('crypto').createHash('sha256');\n"
        "for (const row of rows) digest.update(JSON.stringify(row));\n"
        "console.log(digest.digest('hex'));\n"
    )
    return "node --max-old-space-size=2048 a.js >out"


def java(folder: Path) -> str:
    (folder / "A.java").write_text(
        "public class A { public static void main(String[] a) {\n"
        "  var rows = new java.util.ArrayList<long[]>();\n"
        "  for (int i = 0; i < 200000; i++) { var row = new long[128];\n"
        "    for (int j = 0; j < 128; j++) row[j] = (long) i * j; rows.add(row); }\n"
        "  long sum = 0; for (var row : rows) sum = sum * 31 + java.util.Arrays.hashCode(row);\n"
        "  System.out.println(sum); } }\n"
    )
    shell("javac A.java", folder)
    # Left to itself, it would size its heap and choose its collector by the limit.
    return "java -Xms64m -Xmx1g -XX:+UseG1GC A >out"


# By name: the program that it needs, and how it is prepared.
REAL_JOBS: dict[str, tuple[str, Prepare]] = {
    "g++-typetree": ("g++", cxx("g++", "typetree")),
    "g++-svd": ("g++", cxx("g++", "svd")),
    "clang++-typetree": ("clang++", cxx("clang++", "typetree")),
    "clang++-svd": ("clang++", cxx("clang++", "svd")),
    "nvcc-radix": ("nvcc", cuda("radix")),
    "bfd": ("ld.bfd", link("bfd")),
    "lld": ("ld.lld", link("lld")),
    "mold": ("mold", link("mold")),
    "rustc": ("rustc", rust),
    "go": ("go", go),
    "python": ("python3", python),
    "node": ("node", node),
    "java": ("javac", java),
}
