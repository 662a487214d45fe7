"""A project's ordinary files are not taken for profiles, so they neither make runs nor raise warnings."""

import pickle
from pathlib import Path

import pytest
from support import Trace, report, run

FILES = {
    "table.csv": "name;age;score 1\nbob;3;x y 4\nann;5;y z 7\n",
    "rooms.csv": "date;value\n2020-01-01;Room 12\n2020-01-02;Room 13\n2020-01-03;Room 14\n",
    "short.py": "import os;x = 1\n",
    "metrics.txt": "memory.used\ncpu.idle\n",
    "app.log": "2024/01/05 10:00:00,INFO,started\n",
    "progress.log": "epoch 1, 50 %\n",
    "columns.py": 'COLUMNS = ["ID",\n    "Kernel Name", "Invocations",\n]\n',
    "config.json": '{"profiles": [{"name": "x", "mode": "sampled"}]}',
    "robot.json": '{"root_frame": "base_link"}',
    "database.json": '{"version": 1, "pg_config": {"host": "db"}}',
    "database.pkl": pickle.dumps({"pg_config": {"host": "db"}}),
    "system/1700000000.results.json": '{"loss": 1}',
    "results/1700000000.seed1.json": '{"loss": 1}',
}


@pytest.mark.parametrize("name", FILES)
def test_beside_a_trace(name):
    path, content = Path("project", name), FILES[name]
    path.parent.mkdir(parents=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    assert run("report", "project", status=2).stderr.endswith("it holds no run and no trace\n")
    trace = Trace().step(0, 0, 10).write("project/trace.json")
    result = report("project")
    assert (result["sources"], result["warnings"]) == ([{"path": trace, "format": "kineto"}], [])


def test_stacks_of_bare_names_are_still_read():
    Path("stacks").write_text("main;train;forward 12\nmain 1\nmain;load 3\n")
    assert report("stacks")["sources"][0]["format"] == "folded"
