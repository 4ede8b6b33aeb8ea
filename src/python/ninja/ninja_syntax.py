"""Writes Ninja manifests."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Mapping
from typing import IO, Union

Words = Union[str, list[str], None]
Value = Union[bool, int, float, Words]

_INDENT = "  "
_CONTINUATION = " $"


def escape(string: str) -> str:
    """Protects text from variable expansion. A manifest has no way to hold a newline."""
    if "\n" in string:
        raise ValueError(f"a Ninja manifest cannot hold a newline: {string!r}")
    return string.replace("$", "$$")


def escape_path(word: str) -> str:
    """Protects a path's spaces and colons, and leaves its variables to be expanded."""
    return re.sub(r"\$(?= )|[ :]", r"$\g<0>", word)


def expand(
    string: str, vars: Mapping[str, str], local_vars: Mapping[str, str] | None = None
) -> str:
    """Replaces `$name` with its value, or with nothing, and `$$` with `$`."""
    values = {**vars, **(local_vars or {}), "$": "$"}
    return re.sub(r"\$(\$|\w*)", lambda reference: values.get(reference[1], ""), string)


def as_list(input: Words) -> list[str]:
    if isinstance(input, list):
        return input
    return [] if input is None else [input]


def _paths(paths: Words, marker: str = "") -> list[str]:
    words = [escape_path(path) for path in as_list(paths)]
    return [marker, *words] if marker and paths else words


class Writer:
    """Appends statements to `output`, wrapping lines at `width` columns where it can."""

    def __init__(self, output: IO[str], width: int = 78) -> None:
        self.output = output
        self.width = width

    def newline(self) -> None:
        self.output.write("\n")

    def comment(self, text: str) -> None:
        lines = textwrap.wrap(text, self.width - 2, break_long_words=False, break_on_hyphens=False)
        self.output.writelines(f"# {line}\n" for line in lines)

    def variable(self, key: str, value: Value, indent: int = 0) -> None:
        """Binds a variable, unless the value is None. A list is joined with spaces."""
        if isinstance(value, list):
            value = " ".join(word for word in value if word)
        if value is not None:
            self._line(f"{key} = {value}", indent)

    def pool(self, name: str, depth: int) -> None:
        self._line(f"pool {name}")
        self.variable("depth", depth, indent=1)

    def rule(
        self,
        name: str,
        command: str | list[str],
        description: str | None = None,
        depfile: str | None = None,
        generator: bool = False,
        pool: str | None = None,
        restat: bool = False,
        rspfile: str | None = None,
        rspfile_content: str | None = None,
        deps: Words = None,
    ) -> None:
        self._line(f"rule {name}")
        self.variable("command", command, indent=1)
        optional = {
            "description": description,
            "depfile": depfile,
            "generator": "1" if generator else None,
            "pool": pool,
            "restat": "1" if restat else None,
            "rspfile": rspfile,
            "rspfile_content": rspfile_content,
            "deps": deps,
        }
        for key, value in optional.items():
            self.variable(key, value or None, indent=1)

    def build(
        self,
        outputs: str | list[str],
        rule: str,
        inputs: Words = None,
        implicit: Words = None,
        order_only: Words = None,
        variables: Mapping[str, Value] | Iterable[tuple[str, Value]] | None = None,
        implicit_outputs: Words = None,
        pool: str | None = None,
        dyndep: str | None = None,
    ) -> list[str]:
        """Writes a build statement, and returns its explicit outputs."""
        made = [*_paths(outputs), *_paths(implicit_outputs, "|")]
        used = [rule, *_paths(inputs), *_paths(implicit, "|"), *_paths(order_only, "||")]
        self._line(f"build {' '.join(made)}: {' '.join(used)}")
        bindings = variables.items() if isinstance(variables, Mapping) else variables or ()
        for key, value in [("pool", pool), ("dyndep", dyndep), *bindings]:
            self.variable(key, value, indent=1)
        return as_list(outputs)

    def include(self, path: str) -> None:
        self._line(f"include {path}")

    def subninja(self, path: str) -> None:
        self._line(f"subninja {path}")

    def default(self, paths: str | list[str]) -> None:
        self._line(f"default {' '.join(as_list(paths))}")

    def close(self) -> None:
        self.output.close()

    def _line(self, text: str, indent: int = 0) -> None:
        # Ninja skips the spaces that start a continued line, so break only at the last of a run.
        first, *words = re.findall(r"(?:^| )(?:\$.?|[^ $]| (?= |$))*", text, re.DOTALL)
        line = _INDENT * indent + first
        unwritten = len(text) - len(first)
        for word in words:
            if len(line) + min(unwritten, len(word) + len(_CONTINUATION) + 1) > self.width:
                self.output.write(f"{line}{_CONTINUATION}\n")
                line = _INDENT * (indent + 2) + word[1:]
            else:
                line += word
            unwritten -= len(word)
        self.output.write(f"{line}\n")
