"""The commands that CMake writes for real compilers are known for what they are."""

import os
import shutil
import subprocess

import pytest

LIBRARY_AND_PROGRAM = """
add_library(l f.{0})
add_executable(m m.{0})
target_link_libraries(m l)
"""
SOURCES = {
    "f.c": "int f(void) { return 0; }\n",
    "m.c": "int main(void) { return 0; }\n",
    "f.f90": "subroutine f\nend\n",
    "m.f90": "program m\nend\n",
}
WINDOWS = ["-DCMAKE_SYSTEM_NAME=Windows", "-DCMAKE_LINKER=lld-link", "-DCMAKE_RC_COMPILER=llvm-rc"]


@pytest.fixture
def kinds(ninja, tmp_path):
    """Configures a project, and gives the kinds of those of its commands that can be restarted."""

    def configure(compiler, language="C", options=(), cmake="cmake", prelude=""):
        if not shutil.which(compiler.split()[0]):
            pytest.skip(f"{compiler} is missing")
        for name, text in SOURCES.items():
            (tmp_path / name).write_text(text)
        (tmp_path / "CMakeLists.txt").write_text(
            f"cmake_minimum_required(VERSION 3.20...4.3)\nproject(p {language})\n{prelude}"
            + LIBRARY_AND_PROGRAM.format("c" if language == "C" else "f90")
        )
        options = [*options, "-DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY"]
        subprocess.run(
            [cmake, "-B", "b", "-G", "Ninja", f"-DCMAKE_MAKE_PROGRAM={ninja}", *options],
            cwd=tmp_path,
            env={**os.environ, "CC": compiler, "FC": compiler},
            check=True,
        )
        commands = subprocess.check_output([ninja, "-C", tmp_path / "b", "-t", "commands", "m"])
        probe = [ninja.with_name("toolchain_probe"), "0"]
        traits = (subprocess.check_output([*probe, c], text=True) for c in commands.splitlines())
        return {line.removesuffix(",1,1") for line in traits if line.endswith(",1,1")}

    return configure


@pytest.mark.parametrize(
    ("compiler", "language", "expected"),
    [
        ("gfortran", "Fortran", {"gfortran fortran", "ar", "gfortran link"}),
        ("flang-new-16", "Fortran", {"flang-new fortran", "ar", "flang-new link"}),
        ("mpicc", "C", {"mpicc c", "ar", "mpicc link"}),
        ("zig cc", "C", {"zig c", "ar", "zig link"}),
    ],
)
@pytest.mark.slow
def test_other_compilers(kinds, compiler, language, expected):
    assert kinds(compiler, language) == expected


def test_clang_cl_and_the_linker_behind_cmakes_own_step(kinds):
    assert kinds("clang-cl-16", options=WINDOWS) == {"clang-cl c", "llvm-lib", "lld-link link"}


def test_compilers_are_seen_through_cmakes_instrumentation(kinds, tmp_path):
    cmake = os.environ.get("HEADROOM_NEW_CMAKE")
    if not cmake:
        pytest.skip("instrumentation needs CMake 4.3; set HEADROOM_NEW_CMAKE")
    prelude = "cmake_instrumentation(API_VERSION 1 DATA_VERSION 1)"
    assert kinds("cc", cmake=cmake, prelude=prelude) == {"cc c", "ar", "cc link"}
    rules = (tmp_path / "b/CMakeFiles/rules.ninja").read_text()
    assert "--instrument --command-type compile" in rules
