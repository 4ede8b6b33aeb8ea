#!/usr/bin/env python3
"""Parks 1 GiB and brings it back, beside what dd takes to write and read as much with O_DIRECT."""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MIB = 1024


def dd_seconds(folder: str) -> float:
    began = time.monotonic()
    for way in ("if=/dev/zero of=file oflag=direct", "if=file of=/dev/null iflag=direct"):
        command = f"dd {way} bs=4M count={MIB // 4} status=none"
        subprocess.run(command.split(), cwd=folder, check=True)
    seconds = time.monotonic() - began
    Path(folder, "file").unlink()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--build", type=Path, default=ROOT / "build-test", help="as misc/test left it"
    )
    parser.add_argument("--work", default="/var/tmp", help="a folder on the disk to be measured")
    parser.add_argument("--runs", type=int, default=7)
    options = parser.parse_args()
    build = options.build.resolve()
    job = f"{build}/hog --size {MIB} --until done -o out & cat; touch done; wait; rm done"
    ours, theirs, own_mib = [], [], []
    with tempfile.TemporaryDirectory(dir=options.work) as folder:
        for _ in range(options.runs):
            theirs.append(dd_seconds(folder))
            command = [str(build / "move_at_random"), "time", "0", str(MIB), job]
            _, out, back, own = map(float, subprocess.check_output(command, cwd=folder).split())
            ours.append(out + back)
            own_mib.append(own)
    took, dd = statistics.median(ours), statistics.median(theirs)
    print(f"{took:.2f} s against dd's {dd:.2f} s: {took / dd:.2f} times")
    print(f"{max(own_mib)} MiB of our own")


if __name__ == "__main__":
    main()
