"""Cases made of seeded random text, for the corners of each syntax that no table thought of."""

import random

from scenario import Case, Step

RULES = b"rule r\n  command = : $in $out $x $y $description\n  description = $x\n"
STATEMENTS = [
    *("x = 1", "x = $x $y", "y = ${x}y", "description = d", "command = c", "# comment", ""),
    *("build a: r i", "build b c | d: r a | i || j |@ v\n  x = $y", "build $x/e: phony a"),
    *("build f$y: s ./b\n  pool = p\n  y = 2", "default a", "pool p\n  depth = 1"),
    *("rule s\n  command = $x $in", "include scope", "subninja scope", "subninja edges"),
]
MANIFEST_PIECES = [*"$$$ \n\n:|=#{}.\t\r@x", "$\n", "  ", "||", "\r\n", "${", "../"]
DEPFILE_PIECES = [*"aabc   ::\\\\\\\n\n#$\r\t/.;", "a: ", "\\\n", "$$", "\r\n"]
MSVC_PIECES = [*"ab \n\n\r", "Note: including file: ", "Note: including file:", ".c", ".CPP", "../"]
COLOUR_PIECES = [*"abc [;1m", "\x1b[K", "\x1b[m", "\x1b[0m", "\x1b[1;32m", "123456789 " * 2]
BROKEN_COLOUR_PIECES = [*COLOUR_PIECES, "\x1b", "\x1b["]


def random_cases(seed):
    dice = random.Random(seed)

    def soup(pieces, most):
        return "".join(dice.choices(pieces, k=dice.randint(0, most)))

    def manifest():
        text = "include rules\n" + "\n".join(dice.sample(STATEMENTS, dice.randint(1, 9))) + "\n"
        for _ in range(dice.randint(0, 2)):
            at = dice.randint(14, len(text))
            text = text[:at] + soup(MANIFEST_PIECES, 2) + text[at + dice.randint(0, 2) :]
        return text

    def numbered(make, count):
        return {f"t{number}": make().encode() for number in range(count)}

    def each_built(name, bindings, make, command):
        files = numbered(make, 100)
        edges = "".join(f"build o{path}: r {path}\n" for path in files)
        files["build.ninja"] = f"rule r\n{bindings}{edges}".encode()
        return Case(f"random: {name}", [Step(files, command)])

    included = {"rules": RULES, "scope": b"y = $x z\n", "edges": b"x = 3\nbuild g$y: r a\n"}
    descriptions = "".join(
        f"build o{n}: r\n  description = {soup(COLOUR_PIECES, 20)}\n" for n in range(50)
    )
    return [
        Case(
            "random: manifests",
            [
                Step(
                    {**included, **numbered(manifest, 150)},
                    "for file in t*; do echo $file; ninja -f $file -t commands; done 2>&1",
                )
            ],
        ),
        each_built(
            "depfiles",
            "  command = : $in\n  depfile = $in\n  deps = gcc\n",
            lambda: dice.choice(["", "o: "]) + soup(DEPFILE_PIECES, 14),
            "build -k0; ninja -t deps",
        ),
        each_built(
            "included files",
            "  command = cat $in\n  deps = msvc\n",
            lambda: soup(MSVC_PIECES, 10),
            "build; ninja -t deps",
        ),
        each_built(
            "colours", "  command = cat $in\n", lambda: soup(BROKEN_COLOUR_PIECES, 8), "build"
        ),
        Case(
            "random: descriptions",
            [Step({"build.ninja": f"rule r\n  command = :\n{descriptions}".encode()}, "build -n")],
        ),
    ]
