"""Builds in a QEMU guest, for what needs cgroup v2 or a whole machine to run out of memory."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.projects import SANITIZED, Outcome

# `enter VIEW CGROUP COMMAND...` runs a command as a container would: as a plain user, with the
# cgroup mount read-only and, if VIEW is "private", in a cgroup namespace.
PRELUDE = r"""
cat >/usr/bin/enter <<'END'
#!/bin/sh
view=$1; echo 0 >$2/cgroup.procs; shift 2
user='/usr/bin/setpriv --reuid 1000 --regid 1000 --clear-groups'
mounts='mount -o remount,bind,ro /sys/fs/cgroup'
case $view in
  private) exec /usr/bin/unshare -mC sh -c "umount /sys/fs/cgroup &&
    mount -t cgroup2 none /sys/fs/cgroup && $mounts && exec $user \"\$@\"" - "$@" ;;
  shared) exec /usr/bin/unshare -m sh -c "$mounts && exec $user \"\$@\"" - "$@" ;;
  delegated) exec $user "$@" ;;
esac
END
chmod 755 /usr/bin/enter
stalled() { echo $(($(sed -n 's/^some.*total=//p' $parent/memory.pressure) / 1000)); }
swapoff /dev/vdb
dd if=/dev/zero of=/usr/lib/text bs=1M count=48 2>/dev/null && sync
"""

# The build runs in $leaf, whose parent is $parent. It is ended once it has stalled on memory for
# `patience` seconds in all.
SCENARIO = r"""
parent=/sys/fs/cgroup/{name} leaf=/sys/fs/cgroup/{name}/leaf
mkdir -p $leaf /tmp/{name}/tools && cd /tmp/{name} && echo +memory >$parent/cgroup.subtree_control
ln -s /usr/bin/hog tools/g++
cat >build.ninja <<'END'
{manifest}END
chown -R build .
{setup}
(until [ $(stalled) -gt {patience}000 ]; do sleep 1; done; echo 1 >$parent/cgroup.kill) &
watchdog=$!
HOME=$PWD enter {view} $leaf {command} >/dev/shm/out 2>&1
status=$?
kill $watchdog 2>/dev/null; echo 1 >$parent/cgroup.kill
kills=$(awk '$1 == "oom_kill" {{ print $2 }}' $parent/memory.events)
cgroups=$(find $leaf/ -mindepth 1 -type d | wc -l)
echo "@@ {name} $status $kills $(stalled) $(ls | grep -c '\.o$') $cgroups"
cat /dev/shm/out; echo "@@ end"
until grep -q 'populated 0' $parent/cgroup.events; do sleep 0.1; done
swapoff /dev/vdb 2>/dev/null; rm -f /dev/shm/out /dev/shm/filler
"""


@dataclass(repr=False)
class GuestOutcome(Outcome):
    oom_kills: int
    stalled_ms: int
    built: int
    cgroups_left: int


class Guest:
    """Collects scenarios, then runs them all in one boot of a 256 MiB machine."""

    def __init__(self, directory, ninja, stock, hog):
        self._directory = directory
        self._programs = {"ninja": ninja, "stock": stock, "hog": hog}
        self._script = PRELUDE
        self._seconds = 120  # After this long the guest is taken to hang.

    def add(self, name, manifest, setup="", *, view="private", command=None, patience=120):
        self._seconds += 100
        self._script += SCENARIO.format(
            name=name,
            manifest=manifest.text,
            setup=setup,
            view=view,
            command=command or "ninja -j64 -d memory",
            patience=patience,
        )

    def compare(self, name, manifest, setup="", *, view="private"):
        """Adds `name` and, with stock Ninja, `stock_name`."""
        self.add(name, manifest, setup, view=view)
        self.add(f"stock_{name}", manifest, setup, view=view, command="stock -j64", patience=5)

    def run(self):
        if SANITIZED:
            pytest.skip("a sanitized binary does not fit the guest")
        command = [Path(__file__).with_name("in-vm"), "--ram", "256", "--swap", "64"]
        for name in ("qemu-system-x86_64", "unshare", "setpriv"):
            if not shutil.which(name):
                pytest.skip(f"{name} is missing")
        if os.uname().machine != "x86_64":
            pytest.skip("the guest runs x86-64 programs")
        self._programs.update({name: shutil.which(name) for name in ("unshare", "setpriv")})
        for name, path in self._programs.items():
            (self._directory / name).symlink_to(path)
            command += ["--with", self._directory / name]
        script = self._directory / "script"
        script.write_text(self._script)
        env = {**os.environ, "IN_VM_TIMEOUT": str(self._seconds), "IN_VM_IOPS": "3000"}
        env.pop("XDG_CACHE_HOME", None)  # The kernel is fetched once, not once for each test.
        done = subprocess.run(
            [*command, script], env=env, capture_output=True, text=True, check=False
        )
        (self._directory / "console").write_text(done.stdout)
        if "cannot fetch" in done.stderr:
            pytest.skip(done.stderr.splitlines()[-1])
        assert done.returncode == 0, done.stdout + done.stderr
        sections = re.findall(
            r"(?s)@@ (\w+) (\d+) (\d+) (\d+) (\d+) (\d+)\n(.*?)@@ end", done.stdout
        )
        return {
            name: GuestOutcome(int(status), log, *map(int, counts))
            for name, status, *counts, log in sections
        }
