"""Starts of commands that run the rest in namespaces of their own, or skip the test."""

import os
import subprocess
from pathlib import Path

import pytest


def unshare(*options):
    command = ["unshare", *([] if os.geteuid() == 0 else ["-r"]), *options]
    if subprocess.run([*command, "true"], check=False).returncode != 0:
        pytest.skip(f"cannot make the namespaces of 'unshare {options[0]}'")
    return command


def sandbox(*hidden):
    """With these directories empty."""
    paths = ["/dev/shm", *hidden]  # That keeps it from sharing with other builds on this machine.
    mounts = [f"mount -t tmpfs none {path}" for path in paths if Path(path).exists()]
    return unshare("-m", "sh", "-c", " && ".join([*mounts, 'exec "$@"']), "-")


def with_the_limit_hidden():
    return sandbox("/sys/fs/cgroup", "/proc/pressure")
