"""`python -m ninja.headroom` has pip and uv build under the guard, or else with our ninja."""

import os
import shutil
import signal
import subprocess
import zipfile

import pytest
from distributions import new_environment, run

OLD_PIP, NEW_PIP = "pip==23.2.1", "pip==26.3.1"  # From before and after --build-constraint.

# A backend that notes which ninja it was given, and makes an empty wheel.
BACKEND = """
import os, subprocess, zipfile
import ninja

def build_wheel(directory, config_settings=None, metadata_directory=None):
    with open(os.environ["REPORT"], "w") as report:
        print(ninja.__version__, file=report, flush=True)
        subprocess.run(["ninja", "--version"], stdout=report, check=True)
    with zipfile.ZipFile(f"{directory}/app-1-py3-none-any.whl", "w") as wheel:
        info = "app-1.dist-info"
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\\nName: app\\nVersion: 1\\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr(f"{info}/RECORD", "")
    return "app-1-py3-none-any.whl"
"""


def write_other_release(wheelhouse, version, program):
    wheelhouse.mkdir(exist_ok=True)
    with zipfile.ZipFile(wheelhouse / f"ninja-{version}-py3-none-any.whl", "w") as wheel:
        info = f"ninja-{version}.dist-info"
        wheel.write(program, f"ninja-{version}.data/scripts/ninja")
        wheel.writestr("ninja.py", f"__version__ = '{version}'")
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: ninja\nVersion: {version}"
        )
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")


@pytest.fixture(scope="module", params=[OLD_PIP, NEW_PIP, "uv"])
def installer(request, wheel, tmp_path_factory):
    """The start of a command that installs into an environment that holds our wheel."""
    directory = tmp_path_factory.mktemp("installer")
    if request.param != "uv":
        python = new_environment(directory, wheel, request.param) / "python"
        return [python, "-m", "pip", "install", "--no-index", "--no-cache-dir"]
    if not shutil.which("uv"):
        pytest.skip("uv is not installed")
    python = new_environment(directory, wheel) / "python"
    return ["uv", "pip", "install", "--python", python, "--no-index", "--no-cache", "--reinstall"]


@pytest.fixture
def install(installed, installer, stock, tmp_path):
    """Installs a package with one build requirement, while an older and a newer ninja are offered.

    Returns the output, then the versions of the package and the program that the build saw.
    """

    def install(requirement, ours=(), theirs=(), status=0):
        app, report, others = tmp_path / "app", tmp_path / "report", tmp_path / "others"
        app.mkdir()
        (app / "backend.py").write_text(BACKEND)
        (app / "pyproject.toml").write_text(
            f'[build-system]\nrequires = ["{requirement}"]\n'
            'build-backend = "backend"\nbackend-path = ["."]\n'
        )
        write_other_release(others, "1.11.1", stock)
        write_other_release(others, "1.14.0", stock)
        scratch = tmp_path / "a space, a comma"
        scratch.mkdir()
        output = run(
            *(installed / "python", "-m", "ninja.headroom", *ours, *installer, *theirs, app),
            status=status,
            REPORT=report,
            TMPDIR=scratch,
            PIP_FIND_LINKS=others,
            UV_FIND_LINKS=others,
        )
        assert not list(scratch.glob("headroom-*"))
        return output, *(report.read_text().split() if report.exists() else ())

    return install


@pytest.mark.parametrize(
    ("requirement", "release"), [("ninja", "1.14.0"), ("ninja<1.13", "1.11.1")]
)
def test_a_package_runs_the_release_that_it_asks_for(install, stock, requirement, release):
    _, package, program = install(requirement)
    assert (package, program) == (release, run(stock, "--version").strip())


@pytest.mark.parametrize("installer", [NEW_PIP, "uv"], indirect=True)
def test_without_the_guard_the_build_is_pinned_to_our_wheel(install, version):
    _, package, program = install("ninja>=1.10", ours=["--no-guard"])
    assert "+headroom." in package
    assert program == version


def test_build_without_isolation(install, version):
    _, _, program = install("ninja", theirs=["--no-build-isolation"])
    assert program == version


def test_without_the_pin_a_package_gets_the_release_it_asks_for(install, stock):
    _, package, program = install("ninja<1.13", ours=["--no-guard", "--no-pin"])
    assert (package, program) == ("1.11.1", run(stock, "--version").strip())


@pytest.fixture
def headroom(installed):
    return [installed / "python", "-m", "ninja.headroom"]


@pytest.mark.parametrize("options", [[], ["--no-pin"], ["--no-guard", "--no-pin"]])
def test_our_programs_and_nothing_else_come_first_on_path(headroom, options, stock, version):
    path = f"{stock.parent}:{os.environ['PATH']}"
    script = 'ninja --version; ninja-build --version; ls "${PATH%%:*}"; echo "${PATH#*:}"'
    *names, rest = run(*headroom, *options, "sh", "-c", script, PATH=path).splitlines()
    assert names == [version, version, "headroom", "ninja", "ninja-build"]
    assert rest.split(":") == list(dict.fromkeys(path.split(":")))


def test_offered_wheel_is_the_one_that_was_installed(headroom, wheel, tmp_path):
    script = 'cp "$(dirname "${UV_BUILD_CONSTRAINT#file://}")"/*.whl .'
    run(*headroom, "--no-guard", "sh", "-c", script, cwd=tmp_path, UV_BUILD_CONSTRAINT="")
    assert (tmp_path / wheel.name).read_bytes() == wheel.read_bytes()


def test_max_jobs_is_raised_only_on_request_and_never_lowered(headroom):
    show, cores = ["printenv", "MAX_JOBS"], len(os.sched_getaffinity(0))
    assert run(*headroom, *show, MAX_JOBS=1) == "1\n"
    assert run(*headroom, "--all-cores", *show, MAX_JOBS=1) == f"{cores}\n"
    assert run(*headroom, "--all-cores", "--", *show, MAX_JOBS=9999) == "9999\n"


def test_other_failures_pass_through_unchanged(headroom):
    done = subprocess.run(
        [*headroom, "sh", "-c", "echo a; echo b >&2; exit 7"], capture_output=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (7, b"a\n", b"b\n")
    assert "cannot run 'no-such-program'" in run(*headroom, "no-such-program", status=127)
    assert "no command to run" in run(*headroom, status=2)


def test_command_keeps_its_terminal(headroom):
    reader, writer = os.openpty()
    with open(reader, "rb"), open(writer, "wb") as terminal:
        command = [*headroom, "sh", "-c", "test -t 1 && test -t 2"]
        assert subprocess.run(command, stdout=terminal, stderr=terminal).returncode == 0


def test_termination_reaches_the_command(headroom):
    command = [*headroom, "sh", "-c", "echo ready; exec sleep 600"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["pip", "uv"])
@pytest.mark.parametrize(
    ("package", "check"),
    [
        pytest.param(
            "iminuit==2.33.0",
            "from iminuit import Minuit; m = Minuit(lambda x: (x - 2) ** 2, x=0).migrad();"
            "assert abs(m.values[0] - 2) < 1e-3",
            id="scikit-build-core",
        ),
        pytest.param(
            "contourpy==1.3.3",
            "from contourpy import contour_generator as g;"
            "assert g(z=[[0, 1], [0, 1]]).lines(0.5)[0][:, 0].tolist() == [0.5, 0.5]",
            id="meson-python",
        ),
        pytest.param(
            "blosc==1.11.4",
            "import blosc; assert blosc.decompress(blosc.compress(b'ab' * 999)) == b'ab' * 999",
            id="requires-ninja-by-name",
        ),
    ],
)
def test_packages_from_pypi(wheel, tmp_path, tool, package, check):
    python = new_environment(tmp_path / "environment", wheel, "pip") / "python"
    name = package.partition("==")[0]
    pip = [python, "-m", "pip", "install", "--no-cache-dir"]
    uv = ["uv", "pip", "install", "--no-cache", "--python", python]
    run(
        *(python, "-m", "ninja.headroom", *(pip if tool == "pip" else uv)),
        *("--no-binary", name, package),
        XDG_CACHE_HOME=tmp_path / "cache",
        # Optimising would only take longer.
        CXXFLAGS="-O0",
        CMAKE_ARGS="-DCMAKE_C_FLAGS_RELEASE=-O0 -DCMAKE_CXX_FLAGS_RELEASE=-O0",
    )
    run(python, "-c", check)
    # It was governed, by our ninja or from outside.
    assert any((tmp_path / "cache").glob("ninja-headroom/history-*/*"))
