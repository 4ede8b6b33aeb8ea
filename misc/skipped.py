#!/usr/bin/env python3
"""Says which tests were skipped and why, from the JUnit files in a folder; nothing if none was.

Exits 1 if the tests that need a memory limit were skipped where they should have run: in CI, on a
machine that lets this user make cgroups.
"""

from __future__ import annotations

import os
import re
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from support.cgroups import Cgroup, CgroupError

NO_LIMITS = "cannot make a memory cgroup"


def skip_reasons(results: Path) -> Counter[str]:
    return Counter(
        # GoogleTest puts the source line first.
        re.sub(r"\A\S+:\d+\s", "", skip.get("message", "")).strip() or "no reason given"
        for file in sorted(results.glob("*.xml"))
        for skip in ElementTree.parse(file).iter("skipped")
    )


def cgroups_are_offered() -> bool:
    try:
        return os.access(Cgroup(None).directory.parent, os.W_OK)  # This makes nothing.
    except (CgroupError, OSError):
        return False


def main(results: str) -> int:
    reasons = skip_reasons(Path(results))
    if not reasons:
        return 0
    total = sum(reasons.values())
    print(f"{total} {'test was' if total == 1 else 'tests were'} skipped:")
    for reason, count in reasons.most_common():
        print(f"{count:5}  {reason}")
    if not any(NO_LIMITS in reason for reason in reasons):
        return 0
    print("The tests under real memory limits COULD NOT RUN, so the main promise is unchecked.")
    return int(os.environ.get("CI") == "true" and cgroups_are_offered())


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
