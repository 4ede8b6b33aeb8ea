"""Sharing GNU make's job slots, without ever losing one."""

import os
import shutil
import signal
import subprocess

import pytest
from trust_folder import PATIENCE, finish, wait_until

# Waits until `$crowd` jobs have started, so the build ends only if that many may run at once.
# Each first notes how many are running, before its arrival can let the others go.
GATHERING = """\
rule gather
  command = touch running/$out; ls running | wc -l >> counts; touch started/$out; $
      until [ $$(ls started | wc -l) -ge $crowd ]; do sleep 0.01; done; rm running/$out; touch $out
  description = $out
"""


def gathering(folder, jobs, crowd, binding="x = y"):
    (folder / "started").mkdir()
    (folder / "running").mkdir()
    edges = "".join(f"build job{i}: gather\n  {binding}\n" for i in range(jobs))
    folder.manifest(f"crowd = {crowd}\n{GATHERING}{edges}")


def most_at_once(folder):
    return max(map(int, (folder / "counts").read_text().split()))


def make(folder, recipe, jobs):
    if not shutil.which("make"):
        pytest.skip("needs GNU make")
    (folder / "Makefile").write_text(f"all:\n\t@{recipe}\n")
    return subprocess.run(
        ["make", f"-j{jobs}"],
        cwd=folder.path,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )


@pytest.mark.parametrize("jobs", [2, 7])
def test_gnu_make_sets_how_many_jobs_run(folder, jobs):
    gathering(folder, jobs=12, crowd=jobs)
    done = make(folder, f"+{folder.ninja}", jobs)
    # Make counts its tokens at the end, and complains of any that are missing.
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("ninja: Jobserver mode detected: ")
    assert most_at_once(folder) == jobs


def test_an_explicit_limit_ignores_make(folder):
    gathering(folder, jobs=6, crowd=4)
    done = make(folder, f"+{folder.ninja} -j4", jobs=2)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Jobserver" not in done.stdout


def test_descriptors_that_were_not_passed_on_are_left_alone(folder):
    gathering(folder, jobs=2, crowd=1)
    output = folder.build(env={"MAKEFLAGS": " -j9 --jobserver-auth=3,4"})
    assert output.startswith("ninja: warning: Ignoring jobserver: Its pipe was not passed on")
    assert folder.has_no_work()


class Tokens:
    """A jobserver of either form, whose tokens the test can count."""

    def __init__(self, folder, form):
        if form == "fifo":
            os.mkfifo(folder / "tokens")
            self.reader = os.open(folder / "tokens", os.O_RDONLY | os.O_NONBLOCK)
            self.writer = os.open(folder / "tokens", os.O_WRONLY)
            self.options = {"env": {"MAKEFLAGS": f"--jobserver-auth=fifo:{folder / 'tokens'}"}}
        else:
            self.reader, self.writer = os.pipe()
            self.options = {
                "env": {"MAKEFLAGS": f"--jobserver-auth={self.reader},{self.writer}"},
                "pass_fds": [self.reader, self.writer],
            }

    def put(self, tokens):
        os.write(self.writer, tokens)

    def take_all(self):
        reader = os.open(f"/proc/self/fd/{self.reader}", os.O_RDONLY | os.O_NONBLOCK)
        with open(reader, "rb", buffering=0) as pipe:
            return bytes(sorted(pipe.read(100) or b""))


@pytest.fixture(params=["fifo", "pipe"])
def tokens(folder, request):
    server = Tokens(folder, request.param)
    blocking = os.get_blocking(server.reader)
    yield server
    assert os.get_blocking(server.reader) == blocking
    os.close(server.reader)
    os.close(server.writer)


def test_a_token_that_arrives_late_is_used_and_returned(folder, tokens):
    gathering(folder, jobs=5, crowd=3)
    build = folder.start(**tokens.options)
    folder.read_when_written("counts")
    tokens.put(b"ab")
    assert finish(build)[0] == 0
    assert most_at_once(folder) == 3
    assert tokens.take_all() == b"ab"


def test_tokens_return_after_an_interrupt(folder, tokens):
    gathering(folder, jobs=5, crowd=99)
    tokens.put(b"ab")
    build = folder.start(**tokens.options)
    wait_until(lambda: len(os.listdir(folder / "started")) == 3)
    build.send_signal(signal.SIGTERM)
    assert finish(build)[0] == 130
    assert tokens.take_all() == b"ab"


def test_tokens_return_after_failures(folder, tokens):
    folder.manifest("".join(f"build job{i}: run\n  cmd = false\n" for i in range(5)))
    tokens.put(b"abc")
    assert folder.run(**tokens.options)[0] == 1
    assert tokens.take_all() == b"abc"


def test_jobs_that_wait_for_memory_hold_no_token(folder, tokens):
    gathering(folder, jobs=3, crowd=4, binding="ninja_memory = 200M")
    tokens.put(b"ab")
    build = folder.start("--memory=256M", **tokens.options)
    folder.read_when_written("counts")
    assert tokens.take_all() == b"ab"
    for name in "xyz":
        (folder / "started" / name).touch()
    assert finish(build)[0] == 0
    assert most_at_once(folder) == 1


def test_a_job_that_is_withdrawn_gives_its_token_back(folder, tokens):
    folder.manifest(
        "build steady: run\n  cmd = until [ -e go ]; do sleep 0.01; done\n"
        "build victim: run\n  cmd = mkdir tried 2>/dev/null && kill -9 $$$$; true\n"
    )
    tokens.put(b"a")
    build = folder.start(**tokens.options)
    wait_until((folder / "tried").exists)
    # The victim now waits to run alone.
    wait_until(lambda: tokens.take_all() == b"a")
    (folder / "go").touch()
    assert finish(build)[0] == 0
