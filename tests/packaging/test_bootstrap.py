"""configure.py, with each compiler and for each system that is promised."""

import shutil
import sys

import pytest
from distributions import ROOT, build_wheel, check_limited_build, new_environment, run

# System calls that came after Linux 3.2, and that an old kernel or a strict sandbox refuses.
RECENT_CALLS = (
    "clone3,close_range,epoll_pwait2,faccessat2,getrandom,memfd_create,mlock2,openat2,"
    "pidfd_open,pidfd_send_signal,renameat2,rseq,statx"
)


def bootstrap(directory, compiler, *options, flags="-O0"):
    if not shutil.which(compiler.split()[0]):
        pytest.skip(f"{compiler} is not installed")
    command = [sys.executable, ROOT / "configure.py", "--bootstrap", *options]
    run(*command, cwd=directory, CXX=compiler, CXXFLAGS=flags)
    return directory / "ninja"


@pytest.fixture(scope="module")
def static(tmp_path_factory):
    return bootstrap(tmp_path_factory.mktemp("static"), "c++", "--static")


def test_bootstrapped_ninja_works_on_its_own_manifest(static):
    target = "build-bootstrap/base/version.o"
    assert "CXX" in run(static, target, cwd=static.parent)
    assert run(static, target, cwd=static.parent) == "ninja: no work to do.\n"
    assert run(static, "-n", cwd=static.parent).endswith("LINK ninja\n")


def test_static_binary_needs_nothing_from_the_system(static, version, tmp_path):
    enter = ["unshare", "--map-root-user", f"--root={tmp_path}"]
    if run("sh", "-c", "unshare --map-root-user true 2>/dev/null; echo $?") != "0\n":
        pytest.skip("user namespaces are not allowed")
    shutil.copy(static, tmp_path)
    (tmp_path / "build.ninja").write_text("build all: phony build.ninja\n")
    assert run(*enter, "/ninja", "--version").strip() == version
    assert run(*enter, "/ninja") == "ninja: no work to do.\n"


def test_static_binary_needs_no_recent_system_call(static, hog, tmp_path):
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    refusal = ["-e", f"trace={RECENT_CALLS}", "-e", f"inject={RECENT_CALLS}:error=ENOSYS"]
    old_kernel = ["strace", "-f", "--seccomp-bpf", "-o", "/dev/null", *refusal]
    check_limited_build([*old_kernel, static], hog, tmp_path / "project")


def test_missing_compiler_is_named(tmp_path):
    output = run(sys.executable, ROOT / "configure.py", cwd=tmp_path, status=1, CXX="no-such-c++")
    assert output.startswith("no-such-c++: not found")


@pytest.mark.slow
def test_ninja_rebuilds_itself(static, version, tmp_path):
    run(sys.executable, ROOT / "configure.py", cwd=tmp_path, CXXFLAGS="-O0")
    run(static, "-C", tmp_path)
    assert run(tmp_path / "ninja", "--version").strip() == version
    assert run(tmp_path / "ninja", cwd=tmp_path) == "ninja: no work to do.\n"


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["g++-11", "clang++-14"])
def test_oldest_compilers(compiler, hog, tmp_path):
    check_limited_build([bootstrap(tmp_path, compiler)], hog, tmp_path / "project")


@pytest.mark.slow
def test_musl_and_libcxx(hog, tmp_path):
    python = new_environment(tmp_path / "zig", "ziglang==0.17.0") / "python"
    compiler = f"{python} -m ziglang c++ -target {run('uname', '-m').strip()}-linux-musl"
    check_limited_build([bootstrap(tmp_path, compiler, "--static")], hog, tmp_path / "project")


@pytest.mark.slow
def test_cross_build_for_aarch64(hog, tmp_path):
    if not shutil.which("qemu-aarch64"):
        pytest.skip("qemu-user is not installed")
    binary = bootstrap(tmp_path, "aarch64-linux-gnu-g++", "--static")
    assert build_wheel(ROOT, tmp_path / "wheels", binary).name.endswith("musllinux_1_1_aarch64.whl")
    check_limited_build(["qemu-aarch64", binary], hog, tmp_path / "project")
