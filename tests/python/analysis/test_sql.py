import json
import os
import re
import signal
import subprocess
import time
from collections import Counter

import pytest
from support import EXECUTABLE, ROOT, Trace, corpus, pick, run, show, sql


@pytest.fixture
def logs():
    for rank in range(3):
        trace = Trace(pid=100 + rank, rank=rank, world_size=3)
        for step in range(5):
            at = 1000 * step
            trace.step(step, at, at + 1000).fetch(at, at + 100).op("aten::mm", at + 200, at + 300 + 10 * step + rank)
            trace.work("gemm", (at + 210, at + 220), at + 400, at + 500)
        trace.write(f"logs/{rank}.json")
    return "logs"


def test_every_view_is_a_table_with_the_same_rows(logs):
    views = pick(json.loads(run("show", "--format", "json").stdout), "view")
    assert sql("select name from sqlite_master", logs) == [(view,) for view in views]
    for view in views:
        assert Counter(sql(f"select * from {view}", logs)) == Counter(tuple(row.values()) for row in show(view, logs))


@pytest.mark.parametrize("table", ["spans", "steps"])
@pytest.mark.parametrize(
    "condition",
    [
        "{rank} = 1",
        "{rank} = 1.0",
        "{rank} > 0.5 and {rank} < 2",
        "{rank} in (0, 2)",
        "{rank} = 9",
        "{rank} = null",
        "{rank} < 'text'",
        "{rank} = 0 or {rank} > 1",
        "{rank} = 2 or {start} = 1000000",
        "{start} >= 1200000 and {start} <= 3200000",
        "{start} > 1199999.5 and {start} < 1200000.5 and {rank} <= 1",
        "{start} > -9223372036854775808 and {start} < 1e30",
    ],
)
def test_a_condition_that_is_pushed_down_gives_what_a_scan_gives(logs, table, condition):
    query = f"select rank, start_ns, duration_ns from {table} where {condition} order by 1, 2, 3"
    # SQLite does not offer a table a condition on an expression.
    assert sql(query.format(rank="rank", start="start_ns"), logs) == sql(
        query.format(rank="(rank + 0)", start="(start_ns + 0)"), logs
    )


def test_joins_across_tables_and_ranks(logs):
    launches = "select k.rank, count(*), min(k.start_ns - l.start_ns) from spans k join spans l on l.rank = k.rank and l.id = k.launch group by 1"  # noqa: E501
    assert sql(launches, logs) == [(rank, 5, 190_000) for rank in range(3)]
    assert sql("select count(*) from steps s join budget b using (rank) where b.cause = 'input'", logs) == [(15,)]
    inside = "select count(*) from steps s join spans p on p.rank = s.rank and p.start_ns between s.start_ns and s.start_ns + 250000"  # noqa: E501
    assert sql(inside, logs, "--threads", 1) == [(60,)]


def test_the_added_functions(logs):
    query = "select median(x), percentile(x, 25), stddev(x) from (select value x from json_each('[1, 2, null, 3, 10]'))"
    assert sql(query, logs) == [(2.5, 1.75, pytest.approx(4.0824829))]
    assert sql("select median(step), stddev(step) from steps where 0", logs) == [(None, None)]
    assert sql("select name from ops where name regexp '^aten::(mm|bmm)$'", logs) == [("aten::mm",)]
    assert sql("-- a comment\nselect 1 as a, 2 as a;", logs) == [(1, 2)]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("select length_ns from steps", "no such column: length_ns"),
        ("selec 1", 'near "selec": syntax error'),
        ("select * from step", "no such table: step"),
        ("select percentile(step, 101) from steps", "0 to 100"),
        ("select 'a' regexp '('", "REGEXP"),
        ("", "empty"),
        ("select 1; select 2", "one statement"),
        ("delete from spans", "read-only"),
        ("drop table spans", "read-only"),
        ("create table t(x)", "read-only"),
        ("attach 'new.db' as other", "read-only"),
        ("vacuum into 'new.db'", "read-only"),
        ("pragma writable_schema = 1", "read-only"),
        ("select load_extension('x')", "not authorized"),
    ],
)
def test_a_wrong_or_writing_query_exits_2(logs, query, message):
    assert message in run("sql", query, logs, status=2).stderr
    assert os.listdir() == ["logs"]


def test_ctrl_c_stops_a_long_query(logs):
    endless = "with recursive n(i) as (select 1 union all select i + 1 from n) select max(i) from n"
    with subprocess.Popen(
        [EXECUTABLE, "sql", endless, logs], preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as query:
        time.sleep(0.3)
        assert query.poll() is None
        query.send_signal(signal.SIGINT)
        assert query.wait(30) == -signal.SIGINT


def test_the_documented_queries_answer():
    queries = re.findall(r"```sql\n(.*?)```", (ROOT / "docs" / "sql.md").read_text(), re.DOTALL)
    assert len(queries) >= 10
    for query in queries:
        assert any(sql(query, corpus(case)) for case in ("v100-dlrm-8rank", "h100-bert-memory")), query
