"""A seeded project: a random graph, and random edits to it.

Commands use shell builtins only. Each notes its name in the file `ran`, and takes its behaviour
from switch files that the graph does not mention, so that it can change with no change of command.

What a build does must not hang on whether two commands ended within one tick of the clock. So a
command only ever reports generated files that were ordered before it, and a generated file that
becomes an input is touched.
"""

import random
from dataclasses import dataclass, field

POOLS = {"one": 1, "two": 2}
SOURCES = [f"s{n}" for n in range(5)]


@dataclass
class Edge:
    name: str
    outputs: list
    phony: bool = False
    implicit_outputs: list = field(default_factory=list)
    explicit: list = field(default_factory=list)
    implicit: list = field(default_factory=list)
    order_only: list = field(default_factory=list)
    validations: list = field(default_factory=list)
    bindings: dict = field(default_factory=dict)
    discovery: str = ""  # "depfile", "gcc" or "msvc".
    headers: list = field(default_factory=list)
    makes_dyndep: bool = False
    dyndep_inputs: list = field(default_factory=list)
    dyndep_outputs: list = field(default_factory=list)
    dyndep_restat: bool = False
    spares_outputs: bool = False  # It writes an output only if that is missing or switched on.
    fails_late: bool = False
    revision: int = 0
    last_step: str = ""

    def declared_outputs(self):
        return self.outputs + self.implicit_outputs

    def inputs(self):
        return self.explicit + self.implicit + self.order_only

    def command(self):
        failure = f"[ ! -e {self.name}.fail ] || exit 3"
        steps = [f"echo {self.name} >> ran", f": {self.revision}"]
        steps += [] if self.fails_late else [failure]
        for output in self.declared_outputs() + self.dyndep_outputs:
            write = f": > {output}"
            if self.makes_dyndep:
                write = f'while IFS= read -r l; do echo "$l"; done < {output}.in > {output}'
            elif self.spares_outputs:
                write = f"[ -e {output} -a ! -e {output}.on ] || {write}"
            steps.append(write)
        if self.discovery:
            steps.append(f"read -r h < {self.name}.uses")
            steps.append(
                'for f in $h; do echo "Note: including file: $f"; done'
                if self.discovery == "msvc"
                else f'echo "{self.outputs[0]}: $h" > {self.name}.d'
            )
        steps += [failure] if self.fails_late else []
        steps += [self.last_step] if self.last_step else []
        return "; ".join(steps)

    def statement(self):
        words = ["build", *self.outputs, "|", *self.implicit_outputs, ":"]
        words += ["phony" if self.phony else "run", *self.explicit, "|", *self.implicit]
        words += ["||", *self.order_only, "|@", *self.validations]
        bindings = dict(self.bindings)
        if not self.phony:
            bindings["do"] = self.command().replace("$", "$$")
        if self.discovery in ("depfile", "gcc"):
            bindings["depfile"] = f"{self.name}.d"
        if self.discovery in ("gcc", "msvc"):
            bindings["deps"] = self.discovery
        return " ".join(words) + "\n" + "".join(f"  {k} = {v}\n" for k, v in bindings.items())

    def dyndep_statement(self):
        outputs, inputs = " ".join(self.dyndep_outputs), " ".join(self.dyndep_inputs)
        restat = "  restat = 1\n" if self.dyndep_restat else ""
        return f"build {self.outputs[0]} | {outputs}: dyndep | {inputs}\n{restat}"


class Project:
    """`changes` collects what to do to a folder: (verb, path) or ("write", path, text)."""

    def __init__(self, seed, sizes=(3, 12)):
        self.random = random.Random(seed)
        self.edges = []  # Each uses only those before it, validations aside.
        self.dyndep_files = ["source.dd"] if self.chance(0.15) else []
        self.switches = set()
        self.missing_sources = set()
        self.written = {}
        self.changes = [("write", source, "") for source in SOURCES]
        for number in range(self.random.randint(*sizes)):
            self.edges.append(self.new_edge(f"e{number}"))
        for edge in self.edges:
            if self.chance(0.12):
                edge.validations = self.some(self.outputs(), 2)
        self.defaults = self.some(self.outputs(), 3) if self.chance(0.3) else []
        self.listing_order = self.random.sample(self.edges, len(self.edges))
        self.subninja_size = self.random.choice([0, 0, 1, 4])

    def chance(self, probability):
        return self.random.random() < probability

    def some(self, paths, most):
        return self.random.sample(paths, min(len(paths), self.random.randint(0, most)))

    def outputs(self, edges=None):
        edges = self.edges if edges is None else edges
        return [output for edge in edges for output in edge.declared_outputs()]

    def commands(self, edges=None):
        return [edge for edge in (self.edges if edges is None else edges) if not edge.phony]

    def new_edge(self, name):
        known = SOURCES + self.outputs() * 2
        edge = Edge(name, [name], phony=self.chance(0.2))
        for inputs, most in ((edge.explicit, 2), (edge.implicit, 1), (edge.order_only, 1)):
            for path in self.some(known, most):
                self.add_input(edge, inputs, path)
        if self.chance(0.25):
            edge.bindings["pool"] = self.random.choice([*POOLS, "console"])
        if not edge.phony and self.chance(0.15):
            edge.makes_dyndep = True
            edge.explicit.append(f"{name}.in")
        elif self.chance(0.25):
            self.random.choice([edge.outputs, edge.implicit_outputs]).append(f"{name}b")
        if not edge.phony:
            self.choose_behaviour(edge)
        if edge.makes_dyndep:
            self.dyndep_files.append(name)
        return edge

    def add_input(self, edge, inputs, path):
        # Stock Ninja applies a dyndep file once for each time that the edge names it, and fails.
        if path not in self.dyndep_files or path not in edge.inputs():
            inputs.append(path)

    def choose_behaviour(self, edge):
        edge.fails_late = self.chance(0.5)
        edge.spares_outputs = self.chance(0.4)
        if self.chance(0.8 if edge.spares_outputs else 0.1):
            edge.bindings["restat"] = "1"
        if self.chance(0.07):
            edge.bindings["generator"] = "1"
        if self.chance(0.1):
            edge.bindings.update(rspfile=f"{edge.name}.rsp", rspfile_content="0")
        if self.chance(0.45):
            edge.discovery = self.random.choice(["depfile", "gcc", "gcc", "msvc"])
            edge.headers = self.some(SOURCES + self.outputs() * 2, 5)
        if self.dyndep_files and self.chance(0.6):
            dyndep = edge.bindings["dyndep"] = self.random.choice(self.dyndep_files)
            self.add_input(edge, self.random.choice([edge.order_only, edge.implicit]), dyndep)
            edge.dyndep_inputs = self.some(self.possible_dyndep_inputs(edge, self.edges), 2)
            edge.dyndep_restat = self.chance(0.25)
            if not edge.makes_dyndep and self.chance(0.5):
                edge.dyndep_outputs = [f"{edge.name}.mod"]

    def bound_to(self, dyndep, edges):
        return [edge for edge in edges if edge.bindings.get("dyndep") == dyndep]

    def possible_dyndep_inputs(self, edge, earlier):
        siblings = self.bound_to(edge.bindings["dyndep"], earlier)
        modules = [module for sibling in siblings for module in sibling.dyndep_outputs]
        made = [o for o in self.outputs(self.commands(earlier)) if o != edge.bindings["dyndep"]]
        return SOURCES + made + modules * 4

    def files(self):
        """Every file that follows from the graph."""
        statements = [edge.statement() for edge in self.listing_order]
        manifest = "rule run\n  command = $do\n  description = $out\n"
        manifest += "".join(f"pool {name}\n  depth = {depth}\n" for name, depth in POOLS.items())
        manifest += "subninja sub.ninja\n" + "".join(statements[self.subninja_size :])
        manifest += "".join(f"default {target}\n" for target in self.defaults)
        files = {"build.ninja": manifest, "sub.ninja": "".join(statements[: self.subninja_size])}
        for dyndep in self.dyndep_files:
            text = "".join(edge.dyndep_statement() for edge in self.bound_to(dyndep, self.edges))
            path = dyndep if dyndep == "source.dd" else f"{dyndep}.in"
            files[path] = f"ninja_dyndep_version = 1\n{text}"
        made_before = {}
        for edge in self.edges:
            safe = set(SOURCES).union(
                edge.inputs(), *(made_before.get(i, ()) for i in edge.inputs())
            )
            made_before.update(dict.fromkeys(edge.declared_outputs(), safe))
            if edge.discovery:
                unusable = [*self.aliases(), edge.bindings.get("dyndep")]
                usable = [h for h in edge.headers if h in safe and h not in unusable]
                files[f"{edge.name}.uses"] = " ".join(usable) + "\n"
        return files

    def needs(self):
        """For each edge's name, those of all the edges that must finish before it starts."""
        needs, behind = {}, {}
        for edge in self.edges:
            inputs = edge.inputs() + edge.dyndep_inputs
            needs[edge.name] = set().union(*(behind.get(path, ()) for path in inputs))
            outputs = edge.declared_outputs() + edge.dyndep_outputs
            behind.update(dict.fromkeys(outputs, needs[edge.name] | {edge.name}))
        return needs

    def runs_too_early(self, names):
        """Whether any of these commands comes before one that it needs, or after that failed."""
        return any(
            names.index(other) > names.index(name) or self.fails(other)
            for name, needed in self.needs().items()
            if name in names
            for other in needed.intersection(names)
        )

    def makes_dyndep_files(self):
        return any(edge.makes_dyndep for edge in self.edges)

    def fails(self, name):
        return f"{name}.fail" in self.switches

    def aliases(self):
        return self.outputs([edge for edge in self.edges if edge.phony])

    def take_changes(self):
        files = self.files()
        changes, self.changes = self.changes, []
        changes += [("write", p, text) for p, text in files.items() if self.written.get(p) != text]
        self.written = files
        return changes

    def edit(self):
        edits = [self.edit_source] * 6 + [self.edit_output] * 3 + [self.flip_switch] * 4
        edits += [self.edit_command, self.edit_inputs, self.edit_discoveries, self.lose_state]
        self.random.choice(edits)(self.random.choice(self.edges))

    def edit_source(self, edge):
        source = self.random.choice(sorted(self.missing_sources) or SOURCES)
        if edge.makes_dyndep:
            self.changes.append(("touch", f"{edge.name}.in"))
        elif self.chance(0.06):
            self.missing_sources.add(source)
            self.changes.append(("remove", source))
        elif self.chance(0.05):
            self.changes.append(("backdate", source))
        else:
            self.missing_sources.discard(source)
            self.changes.append(("write", source, ""))

    def edit_output(self, edge):
        output = self.random.choice(edge.declared_outputs() + edge.dyndep_outputs)
        if edge.phony and self.chance(0.5):
            self.changes.append(("write", output, ""))
        else:
            self.changes.append((self.random.choice(["remove", "remove", "touch"]), output))

    def flip_switch(self, edge):
        failing = sorted(switch for switch in self.switches if switch.endswith(".fail"))
        switch = self.random.choice(
            [*failing * 4, f"{edge.name}.fail", f"{self.random.choice(edge.declared_outputs())}.on"]
        )
        self.switches ^= {switch}
        self.changes.append(
            ("write", switch, "") if switch in self.switches else ("remove", switch)
        )

    def edit_command(self, edge):
        if "rspfile" in edge.bindings:
            edge.bindings["rspfile_content"] += "1"
        elif self.chance(0.3) and not edge.phony:
            edge.bindings["restat"] = "" if edge.bindings.get("restat") else "1"
        else:
            edge.revision += 1

    def edit_inputs(self, edge):
        inputs = self.random.choice([edge.explicit, edge.implicit, edge.order_only])
        if inputs and inputs[0] != edge.bindings.get("dyndep") and self.chance(0.5):
            inputs.pop(0)
        else:
            earlier = self.commands(self.edges[: self.edges.index(edge)])
            path = self.random.choice(SOURCES + self.outputs(earlier))
            self.add_input(edge, inputs, path)
            self.changes.append(("touch", path))

    def edit_discoveries(self, edge):
        earlier = self.edges[: self.edges.index(edge)]
        edge.headers = self.some(SOURCES + self.outputs(earlier) * 2, 5)
        if "dyndep" in edge.bindings:
            edge.dyndep_inputs = self.some(self.possible_dyndep_inputs(edge, earlier), 2)
            self.changes += [("touch", path) for path in edge.dyndep_inputs]

    def lose_state(self, edge):
        path = self.random.choice([".ninja_log", ".ninja_deps", f"{edge.name}.d", f"{edge.name}.d"])
        self.changes.append(("remove", path))

    def build_arguments(self, parallel):
        targets = self.some(self.outputs(), 3) if self.chance(0.3) else []
        # A parallel build is repeatable only if no error can stop it early.
        if parallel and not self.missing_sources:
            return ["-j4", "-k0", *targets]
        options = ["-j1", self.random.choice(["-k0", "-k0", "-k1", "-k2"])]
        options += ["-n"] if self.chance(0.08) else []
        options += ["-d", "explain"] if self.chance(0.5) else []
        return options + targets

    def tool_arguments(self):
        target = self.random.choice(self.outputs())
        tools = ["restat", "recompact", "cleandead", f"clean {target}", "commands", "inputs -d"]
        tools += [f"query {target}", f"compdb-targets {target}", "targets depth 3"]
        return ["-t", *self.random.choice(tools).split()]
