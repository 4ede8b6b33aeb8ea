"""Pools that admit by weight."""

import pytest

from support.projects import hog_command, most_at_once


def pooled(project, pool, sizes, declare=True, **options):
    project.text += f"pool heavy\n  {pool}\n"
    for i, size in enumerate(sizes):
        declared = {"ninja_memory": f"{size}M"} if declare else {}
        command = hog_command(f"{i}.o", **{"size": 4 if declare else size, "hold": 0.4, **options})
        project.edge(f"{i}.o", command, pool="heavy", **declared)
    return project


@pytest.mark.parametrize(
    ("pool", "arguments", "env", "width"),
    [
        ("memory = 250M", [], {}, 2),
        ("memory = 1G\n  depth = 3", [], {}, 3),
        ("memory = 25%", ["--memory=1G"], {}, 2),
        ("depth = 64", ["--pool-memory=heavy=350M"], {}, 3),
        ("depth = 64", [], {"NINJA_POOL_MEMORY": "heavy=250M"}, 2),
        ("memory = 150M", ["--pool-memory=heavy=350M"], {"NINJA_POOL_MEMORY": "heavy=250M"}, 3),
    ],
)
def test_a_pool_admits_as_many_as_fit(new_project, pool, arguments, env, width):
    project = pooled(new_project(), pool, [100] * 6)
    project.build(*arguments, env=env)
    assert most_at_once(project.attempts()) == width


def test_an_edge_heavier_than_its_pool_runs_alone_in_it(new_project):
    project = pooled(new_project(), "memory = 250M", [50, 900, 50])
    project.edge("outsider.o", hog_command("outsider.o", until="1.o"))
    project.build()
    pool = [attempt for attempt in project.attempts() if attempt.output != "outsider.o"]
    (heavy,) = (attempt for attempt in pool if attempt.output == "1.o")
    assert not any(heavy.overlaps(other) for other in pool)


def test_an_edge_weighs_its_learned_size(new_project):
    project = pooled(new_project(), "memory = 150M", [60] * 4, declare=False)
    project.build()
    project.clean()
    project.build()
    assert most_at_once(project.attempts()) == 2


def test_an_edge_that_outgrows_its_declaration_weighs_more(new_project):
    project = new_project()
    project.text += "pool heavy\n  memory = 150M\n"
    in_pool = {"pool": "heavy", "ninja_memory": "40M"}
    project.edge("liar.o", hog_command("liar.o", size=140, mark="grown", hold=2), **in_pool)
    project.edge("gate", hog_command("gate", after="grown", hold=0.7))
    project.edge("late.o", hog_command("late.o"), "gate", **in_pool)
    project.build()
    assert project.attempts("late.o")[0].start > project.attempts("liar.o")[0].end


@pytest.mark.parametrize(
    ("pool", "arguments", "env", "named"),
    [
        ("depth = 2", ["--pool-memory=haevy=1G"], {}, ["--pool-memory", "haevy"]),
        ("depth = 2", [], {"NINJA_POOL_MEMORY": "haevy=1G"}, ["NINJA_POOL_MEMORY", "haevy"]),
        ("depth = 2", [], {"NINJA_POOL_MEMORY": "heavy=lots"}, ["NINJA_POOL_MEMORY", "lots"]),
        ("memory = lots", [], {}, ["build.ninja:", "lots"]),
    ],
)
def test_a_bad_setting_says_where_it_came_from(new_project, pool, arguments, env, named):
    project = pooled(new_project(), pool, [100])
    outcome = project.run(*arguments, env=env)
    assert outcome.status != 0
    assert all(piece in outcome.text for piece in named), outcome
    assert project.attempts() == []
