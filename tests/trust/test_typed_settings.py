"""Memory settings as people really type them."""

import json

import pytest


@pytest.fixture(autouse=True)
def manifest(folder):
    folder.manifest("pool link\n  depth = 2\nbuild out: run\n  cmd = touch out\n  pool = link\n")


def budget(folder, *flags, **variables):
    return json.loads(folder.build(*flags, "-t", "memory", "--json", env=variables))["limit_bytes"]


@pytest.mark.parametrize(
    "text",
    ["256m", "256M", "256MB", "256MiB", "256Mi", "256 mb", " 256M\t", "0.25G", ".25g", "268435456"],
)
def test_every_spelling_of_a_size(folder, text):
    assert budget(folder, f"--memory={text}") == 256 << 20
    assert budget(folder, NINJA_MEMORY=text) == 256 << 20


def test_a_share(folder):
    assert budget(folder, "--memory", "25%") == pytest.approx(budget(folder) / 4, rel=0.01)


def test_a_flag_beats_its_variable_and_a_blank_variable_is_unset(folder):
    assert budget(folder, "--memory=256M", NINJA_MEMORY="lots") == 256 << 20
    assert budget(folder, NINJA_MEMORY="") == budget(folder, NINJA_MEMORY=" ") == budget(folder)
    blank = ["NINJA_MEMORY", "NINJA_POOL_MEMORY", "NINJA_MEMORY_PROFILE", "NINJA_MEMORY_ISOLATE"]
    assert folder.build(env=dict.fromkeys(blank, "")) == "[1/1] out\n"


def test_zero_from_kubernetes_is_unset_but_a_typed_zero_is_refused(folder):
    assert budget(folder, NINJA_MEMORY="0") == budget(folder)
    assert folder.build(env={"NINJA_MEMORY": "0"}) == "[1/1] out\n"
    assert folder.run("--memory=0")[1].startswith("ninja: fatal: invalid --memory: '0' ")


def test_slurm_gives_the_budget_unless_the_user_does(folder):
    node, cpus = {"SLURM_MEM_PER_NODE": "200"}, {"SLURM_CPUS_ON_NODE": "3"}
    assert budget(folder, **node) == budget(folder, NINJA_MEMORY="0", **node) == 180 << 20
    assert budget(folder, SLURM_MEM_PER_CPU="100", **cpus) == 270 << 20
    assert budget(folder, NINJA_MEMORY="256M", **node) == 256 << 20
    assert budget(folder, "--memory=256M", **node) == 256 << 20
    assert "180 MiB (90% of Slurm's allocation, by SLURM_MEM_PER_NODE)" in folder.build(
        "-t", "memory", env=node
    )
    for text in ("0", "", "lots", "-1"):  # With --mem=0 a job has the whole node.
        assert budget(folder, SLURM_MEM_PER_NODE=text, **cpus) == budget(folder)


@pytest.mark.parametrize("text", ["off", "OFF", " Off "])
def test_off_leaves_a_killed_job_failed(folder, text):
    folder.manifest("build out: run\n  cmd = echo run >> runs; kill -9 $$$$\n")
    assert folder.run(env={"NINJA_MEMORY": text})[0] == 137
    assert (folder / "runs").read_text() == "run\n"


@pytest.mark.parametrize("text", ["6", "-2G", "lots", "0G", "150%", "1,5G", "6G 7G"])
def test_a_bad_size_is_refused_by_name(folder, text):
    for origin, (status, output) in {
        "--memory": folder.run(f"--memory={text}"),
        "NINJA_MEMORY": folder.run(env={"NINJA_MEMORY": text}),
    }.items():
        assert status == 1
        assert output.startswith(f"ninja: fatal: invalid {origin}: '{text}' ")
    assert not (folder / "out").exists()


@pytest.mark.parametrize("text", ["link=1G", " link = 1 gb , ", "link=50%", "link=9T,link=1G"])
def test_pool_sizes(folder, text):
    assert folder.build(f"--pool-memory={text}") == "[1/1] out\n"


@pytest.mark.parametrize(
    ("variable", "text"),
    [
        ("NINJA_POOL_MEMORY", "link"),
        ("NINJA_POOL_MEMORY", "=1G"),
        ("NINJA_POOL_MEMORY", "link=6"),
        ("NINJA_MEMORY_ISOLATE", "maybe"),
    ],
)
def test_other_bad_settings_are_refused_by_name(folder, variable, text):
    status, output = folder.run(env={variable: text})
    assert status == 1
    assert output.startswith(f"ninja: fatal: invalid {variable}: ")


def test_a_bad_variable_does_not_hide_ninja_from_the_tools_that_look_for_it(folder):
    assert folder.build("--version", env={"NINJA_MEMORY": "lots"}).startswith("1.13.2")
