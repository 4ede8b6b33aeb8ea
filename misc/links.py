#!/usr/bin/env python3
"""Checks the relative links, images and anchors of Markdown files, as GitHub resolves them."""

from __future__ import annotations

import argparse
import functools
import re
import subprocess
import sys
from collections.abc import Iterator
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

ROOT = Path(__file__).resolve().parent.parent
HEADINGS = {f"h{level}" for level in range(1, 7)}


class Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.links: list[str] = []
        self.anchors: set[str] = set()
        self._text = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.links += [value for key, value in attrs if value and key in ("href", "src")]
        self.anchors |= {value for key, value in attrs if value and key in ("id", "name")}
        if tag in HEADINGS:
            self._text = ""

    def handle_data(self, data: str) -> None:
        self._text += data

    def handle_endtag(self, tag: str) -> None:
        if tag in HEADINGS:
            anchor = plain = re.sub(r"[^\w -]", "", self._text.lower()).replace(" ", "-")
            repeats = 0
            while anchor in self.anchors:
                repeats += 1
                anchor = f"{plain}-{repeats}"
            self.anchors.add(anchor)


@functools.cache
def read_page(path: Path) -> Page:
    page = Page()
    command = ["cmark-gfm", "--unsafe", "--extension", "table", str(path)]  # Keeps inline HTML.
    page.feed(subprocess.check_output(command, encoding="utf-8"))
    return page


def link_faults(path: Path) -> Iterator[str]:
    for link in read_page(path.resolve()).links:
        url = urlsplit(link)
        if url.scheme or url.netloc:
            continue
        name, anchor = unquote(url.path), unquote(url.fragment)
        folder = ROOT if name.startswith("/") else path.parent
        target = (folder / name.lstrip("/") if name else path).resolve()
        if not target.exists():
            yield f"{path}: {link}: no such file"
        elif anchor and target.suffix == ".md" and anchor not in read_page(target).anchors:
            yield f"{path}: {link}: no such anchor"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="+", type=Path)
    faults = [fault for page in parser.parse_args().pages for fault in link_faults(page)]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
