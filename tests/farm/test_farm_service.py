"""A worker as a service: its units, and that it can run for weeks."""

import re
import subprocess
import time
from pathlib import Path

import pytest

from support.farm import UNITS, Distcc


@pytest.mark.parametrize("unit", sorted(UNITS.iterdir()), ids=lambda unit: unit.name)
def test_systemd_accepts_the_unit(unit, need, headroom, tmp_path):
    need("systemd-analyze")
    copy = tmp_path / unit.name
    copy.write_text(unit.read_text().replace("ExecStart=headroom", f"ExecStart={headroom}"))
    verify = ["systemd-analyze", "verify", "--man=no", "--recursive-errors=no", copy]
    done = subprocess.run(verify, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")


def footprint(worker):
    """The guard's private memory and stored files in MiB, its descriptors, and its threads."""
    process = Path(f"/proc/{worker.process.pid}")
    memory = int(re.search(r"RssAnon:\s*(\d+)", (process / "status").read_text())[1]) / 1024
    count = ["du", "-sk", worker.environment["XDG_CACHE_HOME"]]
    usage = subprocess.run(count, capture_output=True, check=False)  # A file may go meanwhile.
    files = int(usage.stdout.split()[0]) / 1024
    return memory, files, *(len(list((process / name).iterdir())) for name in ("fd", "task"))


@pytest.mark.slow
def test_a_worker_stays_flat_over_100_000_jobs(new_farm, hog, cleanup, record_property):
    sources = 10_000
    farm = new_farm(Distcc, workers=1, limit=2048, slots=200)
    (worker,) = farm.workers
    tools, client = farm.new_folder("tools"), farm.new_folder("sources")
    (tools / "gcc").write_bytes(hog.read_bytes())
    (tools / "gcc").chmod(0o755)
    (tools / "allowed").write_text(f"{tools / 'gcc'}\n")
    worker.environment["DISTCC_CMDLIST"] = str(tools / "allowed")
    farm.start(options=["--explain"])

    most = []
    # Some of these short jobs fall between two samples, and only those that the guard saw count.
    while worker.said().count("memory: start round") < 100_000:
        turn = len(most)
        assert turn < 15
        for i in range(sources):
            (client / f"{i}.i").write_text(f'# 1 "round{turn}/source{i}.c"\n')
        compile_one = f"distcc {tools / 'gcc'} -c @.i -o /dev/null --hold 0.7"
        command = ["sh", "-c", f"seq 0 {sources - 1} | xargs -P 190 -I@ {compile_one}"]
        # At this rate even an unguarded distccd drops one job in some ten thousand.
        variables = farm.variables() | {"DISTCC_BACKOFF_PERIOD": "0", "PATH": "/usr/bin:/usr/sbin"}
        build = subprocess.Popen(farm.client.wrap(command, client), env=variables)
        cleanup.callback(build.kill)
        seen = []
        while build.poll() is None:
            seen.append(footprint(worker))
            time.sleep(0.5)
        assert build.returncode == 0
        most.append([max(column) for column in zip(*seen, strict=True)])
        shown = worker.last_build()
        assert 5000 <= shown["jobs"] <= 11_000
        # A job whose text is gone before the guard has read it keeps its random name.
        assert sum(job["output"].startswith("round") for job in shown["heaviest"]) >= 95

    record_property("most", most)
    early, late = (map(max, *half) for half in (most[:5], most[5:]))
    for before, after in zip(early, late, strict=True):
        assert after <= before * 1.1 + 1, most
