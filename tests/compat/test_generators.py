"""Real generators drive our ninja: configure, build, edit, regenerate, and then no work."""

import os
import re
import shutil
import subprocess

import pytest
from folder_state import Clock

NO_WORK = "ninja: no work to do."

C_SOURCES = {
    "value.h": "#define VALUE 1\n",
    "lib.c": '#include "value.h"\nint Value(void) { return VALUE; }\n',
    "main.c": "#include <stdio.h>\nint Value(void);\n"
    'int main(void) { printf("%d", Value() + BASE); }\n',
}
CMAKE_C = """\
cmake_minimum_required(VERSION 3.20)
project(Sample C)
add_library(lib lib.c)
add_executable(app main.c)
target_link_libraries(app lib)
target_compile_definitions(app PRIVATE BASE=10)
"""
MESON_C = """\
project('sample', 'c')
lib = static_library('lib', 'lib.c')
test('app', executable('app', 'main.c', link_with: lib, c_args: '-DBASE=10'))
"""
GN_C = {
    ".gn": 'buildconfig = "//config.gn"\nninja_required_version = "1.10.0"\n',
    "config.gn": 'set_default_toolchain("//:gcc")\n',
    "BUILD.gn": """\
toolchain("gcc") {
  tool("cc") {
    depfile = "{{output}}.d"
    depsformat = "gcc"
    command = "cc -MMD -MF $depfile {{defines}} -c {{source}} -o {{output}}"
    outputs = ["{{source_out_dir}}/{{source_name_part}}.o"]
  }
  tool("link") {
    rspfile = "{{output}}.rsp"
    rspfile_content = "{{inputs}}"
    command = "cc @$rspfile -o {{output}}"
    outputs = ["{{root_out_dir}}/{{target_output_name}}"]
  }
  tool("stamp") { command = "touch {{output}}" }
}
source_set("lib") { sources = ["lib.c"] }
executable("app") {
  sources = ["main.c"]
  deps = [":lib"]
  defines = ["BASE=10"]
}
""",
}
# In both of these the user of the module is listed first, so only dyndep can order them.
FORTRAN = {
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.20)
project(Sample Fortran)
add_executable(app main.F90 value.f90)
target_compile_definitions(app PRIVATE BASE=10)
""",
    "main.F90": "program main\nuse values\nwrite (*, '(i0)') n + BASE\nend program\n",
    "value.f90": "module values\ninteger, parameter :: n = 1\nend module\n",
}
CXX_MODULES = {
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.28)
project(Sample CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
add_executable(app main.cc)
target_sources(app PRIVATE FILE_SET CXX_MODULES FILES value.cppm)
target_compile_definitions(app PRIVATE BASE=10)
""",
    "main.cc": '#include <stdio.h>\nimport value;\nint main() { printf("%d", kValue + BASE); }\n',
    "value.cppm": "export module value;\nexport constexpr int kValue = 1;\n",
}


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    if not found:
        pytest.skip(f"{names[0]} is not installed")
    return found


def compiles(source, log):
    return re.search(rf"-c \S*{re.escape(source)}\s", log)


class Sample:
    """A project whose program prints a value from one file plus a base from the build file."""

    def __init__(self, folder, ninja, stock):
        self.folder, self.ninja, self.stock = folder, ninja, stock

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).write_text(text)

    def replace(self, name, old, new):
        Clock()  # Waits for the next timestamp.
        self.write({name: (self.folder / name).read_text().replace(old, new)})

    def run(self, *command):
        result = subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, check=False
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def cmake(self, *options, generator="Ninja", cmake="cmake"):
        make_program = f"-DCMAKE_MAKE_PROGRAM={self.ninja}"
        self.run(program(cmake), "-B", "out", "-G", generator, make_program, *options)

    def build_and_expect(self, printed, app, options):
        log = self.run(self.ninja, "-C", "out", "-v", *options)
        assert self.run(self.folder / "out" / app).strip() == printed
        for ninja in (self.ninja, self.stock):
            assert NO_WORK in self.run(ninja, "-C", "out", *options)
        return log

    def check_life_cycle(self, value_file, build_file, app="app", options=()):
        self.build_and_expect("11", app, options)
        self.replace(value_file, " 1", " 2")
        assert not compiles("main.c", self.build_and_expect("12", app, options))
        self.replace(build_file, "BASE=10", "BASE=20")
        assert not compiles("lib.c", self.build_and_expect("22", app, options))
        for tool in (["compdb", "-x"], ["commands"], ["targets", "all"], ["deps"], ["missingdeps"]):
            arguments = ["-C", "out", *options, "-t", *tool]
            assert self.run(self.ninja, *arguments) == self.run(self.stock, *arguments)


@pytest.fixture
def sample(tmp_path, ninja, stock):
    return Sample(tmp_path, ninja, stock)


def test_cmake(sample):
    sample.write({**C_SOURCES, "CMakeLists.txt": CMAKE_C})
    sample.cmake()
    sample.check_life_cycle("value.h", "CMakeLists.txt")
    sample.run("cmake", "--build", "out", "--target", "clean")
    assert not (sample.folder / "out/app").exists()
    sample.run("cmake", "--build", "out", "--target", "rebuild_cache", "all")
    assert NO_WORK in sample.run("cmake", "--build", "out")


def test_cmake_with_several_configurations(sample):
    sample.write({**C_SOURCES, "CMakeLists.txt": CMAKE_C})
    sample.cmake(generator="Ninja Multi-Config")
    sample.check_life_cycle(
        "value.h", "CMakeLists.txt", "Release/app", ["-f", "build-Release.ninja"]
    )
    sample.build_and_expect("22", "Debug/app", [])
    assert NO_WORK in sample.run("cmake", "--build", "out", "--config", "Release")


def test_fortran_modules(sample):
    sample.write(FORTRAN)
    sample.cmake(f"-DCMAKE_Fortran_COMPILER={program('gfortran')}")
    sample.check_life_cycle("value.f90", "CMakeLists.txt")


def test_cxx_modules(sample):
    cmake = program(os.environ.get("HEADROOM_NEW_CMAKE", "cmake"))
    version = re.search(r"(\d+)\.(\d+)", sample.run(cmake, "--version")).groups()
    if tuple(map(int, version)) < (3, 28):
        pytest.skip("C++ modules need CMake 3.28; set HEADROOM_NEW_CMAKE")
    compiler = program(*(f"clang++-{release}" for release in range(16, 23)))
    sample.write(CXX_MODULES)
    sample.cmake(f"-DCMAKE_CXX_COMPILER={compiler}", cmake=cmake)
    sample.check_life_cycle("value.cppm", "CMakeLists.txt")


def test_meson(sample, monkeypatch):
    monkeypatch.setenv("NINJA", str(sample.ninja))
    sample.write({**C_SOURCES, "meson.build": MESON_C})
    sample.run(program("meson"), "setup", "out")
    assert "main.c" in (sample.folder / "out/compile_commands.json").read_text()
    sample.check_life_cycle("value.h", "meson.build")
    assert re.search(r"Ok: +1", sample.run("meson", "test", "-C", "out"))


def test_gn(sample):
    sample.write({**C_SOURCES, **GN_C})
    sample.run(program("gn"), "gen", "out", f"--ninja-executable={sample.ninja}", "--clean-stale")
    sample.check_life_cycle("value.h", "BUILD.gn")
