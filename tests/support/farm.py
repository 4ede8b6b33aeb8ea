"""A real distcc or icecream farm: a client and workers, each a host with a memory limit of its own.

The workers run the command lines of the systemd units that we ship.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from support.cgroups import Cgroup
from support.network import SUBNET, Host, Network

UNITS = Path(__file__).resolve().parents[2] / "misc" / "systemd"


def until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.02)


def text_of(path: Path) -> str:
    return path.read_text(errors="replace") if path.exists() else ""


class Worker:
    def __init__(self, farm: Farm, host: Host, limit: Cgroup) -> None:
        self.farm, self.host, self.limit = farm, host, limit
        self.folder = farm.new_folder(host.name)
        self.log = self.folder / "daemon.log"
        self.process: subprocess.Popen[bytes] | None = None
        self.environment = os.environ | {
            "XDG_CACHE_HOME": str(farm.new_folder(f"{host.name}-cache", 0o700)),
            "TMPDIR": str(self.folder),
        }

    def start(self, guarded: bool = True, options: Sequence[str] = ()) -> None:
        unit = (UNITS / f"headroom-{self.farm.daemon}.service").read_text()
        (line,) = re.findall(r"(?m)^ExecStart=headroom run (.*) -- (.*) \$OPTIONS$", unit)
        guard = [self.farm.headroom, "run", *shlex.split(line[0]), *options, "--"]
        command = [*(guard if guarded else []), *shlex.split(line[1]), *self.farm.options(self)]
        self.log.unlink(missing_ok=True)
        with (self.folder / "guard.log").open("w") as said:
            self.process = subprocess.Popen(
                self.limit.wrap(self.host.wrap(command, self.folder)),
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=said,
                stderr=said,
            )

    def wait_until_ready(self) -> None:
        until(lambda: self.farm.is_ready(self), f"{self.host.name} to serve")

    def die(self) -> None:
        """As when its machine loses power."""
        until(lambda: self.limit.kill_all() or not self.limit.pids(), "its processes to end")
        if self.process:
            self.process.wait()

    def said(self) -> str:
        """What the guard has printed."""
        return text_of(self.folder / "guard.log")

    def report(self, *options: str) -> str:
        command = [self.farm.headroom, "report", *options]
        return subprocess.check_output(command, env=self.environment, text=True)

    def last_build(self) -> dict[str, Any]:
        builds: list[dict[str, Any]] = json.loads(self.report("--json"))["builds"]
        return builds[0] if builds else {}


class Farm(contextlib.ExitStack):
    """`with Distcc(headroom, 3, 512, 4) as farm`, and then `farm.start()`. It needs root."""

    daemon: str
    launcher: str

    def __init__(self, headroom: Path, workers: int, limit_mib: int, slots: int) -> None:
        super().__init__()
        self.headroom, self.slots = headroom, slots
        # The daemons' users could not reach a test's own folder.
        self._folder = Path(tempfile.mkdtemp(prefix="headroom-farm-", dir="/var/tmp"))
        self.callback(shutil.rmtree, self._folder)
        self._folder.chmod(0o755)
        network = self.enter_context(Network())
        self.client = network.add("client")
        self.client_folder = self.new_folder("client")
        self.workers = [
            Worker(self, network.add(f"worker{i}"), self.enter_context(Cgroup(limit_mib)))
            for i in range(workers)
        ]
        for worker in self.workers:
            self.callback(worker.die)

    def new_folder(self, name: str, mode: int = 0o1777) -> Path:
        folder = self._folder / name
        folder.mkdir()
        folder.chmod(mode)
        return folder

    def start(self, guarded: bool = True, options: Sequence[str] = ()) -> None:
        for worker in self.workers:
            worker.start(guarded, options)
        for worker in self.workers:
            worker.wait_until_ready()

    def kills(self) -> int:
        return sum(worker.limit.oom_kills() for worker in self.workers)

    def has_run_out(self) -> bool:
        """At its limit a worker may also read its compilers' code for ever, with no kill."""
        refaults = (w.limit.stat().get("workingset_refault_file", 0) for w in self.workers)
        return self.kills() > 0 or max(refaults) > 1_000_000

    def options(self, worker: Worker) -> list[str]:
        raise NotImplementedError

    def is_ready(self, worker: Worker) -> bool:
        raise NotImplementedError

    def jobs_done(self, worker: Worker) -> int:
        """By the daemon's own log, since it was last started."""
        raise NotImplementedError

    def variables(self) -> dict[str, str]:
        """For a build on the client."""
        raise NotImplementedError


class Distcc(Farm):
    daemon, launcher = "distccd", "distcc"

    def options(self, worker: Worker) -> list[str]:
        return [f"--allow={SUBNET}", f"--jobs={self.slots}", f"--log-file={worker.log}"]

    def is_ready(self, worker: Worker) -> bool:
        return worker.host.listens_on(3632)

    def jobs_done(self, worker: Worker) -> int:
        return text_of(worker.log).count("COMPILE_OK")

    def variables(self) -> dict[str, str]:
        width = self.slots * len(self.workers)
        hosts = " ".join(f"{worker.host.address}/{self.slots}" for worker in self.workers)
        return {
            "DISTCC_HOSTS": f"--localslots={width} --localslots_cpp={width} {hosts}",
            "DISTCC_DIR": str(self.client_folder),
            "DISTCC_BACKOFF_PERIOD": "1",
        }


class Icecream(Farm):
    daemon, launcher = "iceccd", "icecc"

    def start(self, guarded: bool = True, options: Sequence[str] = ()) -> None:
        if not self.client.listens_on(8765):
            # A busy host gets no jobs, and each would take this machine's load for its own.
            idle = self.client_folder / "stat"
            idle.write_text("cpu  0 0 0 0 0 0 0 0 0 0\n")
            for worker in self.workers:
                subprocess.run(worker.host.wrap(["mount", "-B", idle, "/proc/stat"]), check=True)
            self._serve_on_client("icecc-scheduler", "--user-uid=icecc")
            until(lambda: self.client.listens_on(8765), "the scheduler")
            environments = f"--env-basedir={self.client_folder / 'environments'}"
            self._serve_on_client("iceccd", "--no-remote", "--max-processes=0", environments)
        super().start(guarded, options)
        until(lambda: self._has_joined(self.client_folder / "iceccd.log"), "the client to join")

    def _serve_on_client(self, program: str, *options: str) -> None:
        log = f"--log-file={self.client_folder / program}.log"
        limit = self.enter_context(Cgroup(None))  # It ends whatever they leave.
        server = subprocess.Popen(
            limit.wrap(self.client.wrap([program, "-vv", log, *options])),
            env=os.environ | {"ICECC_ENV_COMPRESSION": "none"},
        )
        self.callback(server.wait)
        self.callback(server.kill)

    @staticmethod
    def _has_joined(log: Path) -> bool:
        return "Connected to scheduler" in text_of(log)

    def options(self, worker: Worker) -> list[str]:
        return [
            "-vv",
            f"--max-processes={self.slots}",
            f"--env-basedir={worker.folder / 'environments'}",
            f"--log-file={worker.log}",
        ]

    def is_ready(self, worker: Worker) -> bool:
        return self._has_joined(worker.log)

    def jobs_done(self, worker: Worker) -> int:
        return text_of(worker.log).count("Remote compilation completed with exit code 0")

    def variables(self) -> dict[str, str]:
        return {"ICECC_ENV_COMPRESSION": "none"}
