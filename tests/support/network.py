"""Several hosts on one machine: network namespaces on a bridge that leads nowhere else."""

from __future__ import annotations

import contextlib
import subprocess
from collections.abc import Sequence
from pathlib import Path

SUBNET = "10.77.0.0/24"


class Host:
    """A network, a host name and a /run, which last as long as the process that holds them."""

    def __init__(self, name: str, address: str, ends: contextlib.ExitStack) -> None:
        self.name, self.address = name, address
        script = (
            f"hostname {name} && mount -t tmpfs none /run && ip link set lo up && echo && exec cat"
        )
        self._holder = ends.enter_context(
            subprocess.Popen(
                ["unshare", "--net", "--uts", "--mount", "sh", "-c", script],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
        )
        if not self._holder.stdout or not self._holder.stdout.readline():
            raise OSError("cannot make a network namespace")
        self.pid = self._holder.pid

    def wrap(self, command: Sequence[str | Path], folder: Path = Path("/")) -> list[str]:
        """The command that runs `command` there, in the same process."""
        enter = ["nsenter", f"--target={self.pid}", "--net", "--uts", "--mount"]
        return [*enter, "env", f"--chdir={folder}", *map(str, command)]

    def ip(self, *lines: str) -> None:
        subprocess.run(
            self.wrap(["ip", "-batch", "-"]), input="\n".join(lines).encode(), check=True
        )

    def listens_on(self, port: int) -> bool:
        listening = "0A"
        sockets = map(str.split, Path(f"/proc/{self.pid}/net/tcp").read_text().splitlines())
        return any(row[1].endswith(f":{port:04X}") and row[3] == listening for row in sockets)


class Network(contextlib.ExitStack):
    """`with Network() as network: network.add("client").wrap(command)`. It needs root."""

    def __init__(self) -> None:
        super().__init__()
        self._hosts = 0
        self._switch = Host("switch", "", self)
        self._switch.ip("link add bridge type bridge", "link set bridge up")

    def add(self, name: str) -> Host:
        self._hosts += 1
        host = Host(name, SUBNET.replace(".0/24", f".{self._hosts}"), self)
        self._switch.ip(
            f"link add {name} master bridge type veth peer name eth0 netns {host.pid}",
            f"link set {name} up",
        )
        host.ip(f"address add {host.address}/24 broadcast + dev eth0", "link set eth0 up")
        return host
