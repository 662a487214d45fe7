"""`--rule` and `--rule-file`."""

import json
import os
import re
from pathlib import Path

import pytest
from alerting import input_bound_trace
from support import ROOT, pick, report, run, script

RULES = """\
rules:
  input_bound:
    warn_share: 0.9
  late_steps:
    sql: |
      select rank, step, duration_ns / 1e6 as ms
      from steps where step >= :first and mode = :mode
    parameters: {first: 4, mode: train}
    summary: step {step} took {ms} ms, from {first} on.
    fix: Look at step {step}
    cause: outliers
"""


def findings(rules, *options):
    Path("rules.yaml").write_bytes(rules if isinstance(rules, bytes) else rules.encode())
    return report(input_bound_trace(), "--rule-file", "rules.yaml", *options)["findings"]


def refusal(rules, *options):
    return run("report", input_bound_trace(), "--rule-file", script(rules, "rules.yaml"), *options, status=2).stderr


def test_each_row_of_a_query_is_a_finding():
    found = findings(RULES)
    assert pick(found, "rule", "severity")[:3] == [*[("late_steps", "warning")] * 2, ("input_bound", "info")]
    assert pick(found[:1], "summary", "fix", "cause", "rank", "evidence", "speedup", "location") == [
        ("step 4 took 10 ms, from 4 on", "Look at step 4.", "outliers", 0, {"step": 4, "ms": 10}, None, None)
    ]
    for form in ("text", "markdown"):
        arguments = "trace.json", "--rule-file", "rules.yaml", "--format", form, "--fail-on", "warning"
        assert "step 4 took 10 ms" in run("report", *arguments, status=1).stdout


def test_columns_fill_a_findings_own_fields():
    columns = "'critical' severity, 'a.py' file, 3 line, 'f' function, 'x' as other"
    finding = findings(f'rules: {{mine: {{sql: "select {columns}"}}}}')[0]
    assert pick([finding], "severity", "location", "evidence", "fix", "cause") == [
        ("critical", {"file": "a.py", "line": 3, "function": "f"}, {"other": "x"}, None, None)
    ]
    assert "other x" in run("report", "trace.json", "--rule-file", "rules.yaml").stdout


def test_options_change_what_a_file_says():
    found = findings(RULES, "--rule", "late_steps.first=5", "--rule", "input_bound.warn_share=0.2")
    assert pick([finding for finding in found if finding["severity"] == "warning"], "rule") == [
        "input_bound",
        "late_steps",
    ]
    assert "late_steps" not in pick(findings(RULES, "--rule", "late_steps.enabled=0"), "rule")
    assert "did you mean 'first'?" in refusal(RULES, "--rule", "late_steps.frist=1")
    assert "did you mean 'late_steps'?" in refusal(RULES, "--rule", "late_step.first=1")
    assert "is a number, not 'x'" in refusal(RULES, "--rule", "late_steps.first=x")


@pytest.mark.parametrize("switch", ["off", "false", "{enabled: no}", "{enabled: 0}"])
def test_a_rule_is_switched_off(switch):
    assert "input_bound" not in pick(findings(f"rules:\n  input_bound: {switch}"), "rule")


AS_JSON = {
    "rules": {
        "input_bound": {"warn_share": 0.9},
        "late_steps": {
            "sql": "select rank, step, duration_ns / 1e6 as ms from steps where step >= :first and mode = :mode;",
            "parameters": {"first": "4", "mode": "train"},
            "summary": "step {step} took {ms} ms, from {first} on",
            "fix": "Look at step {step}",
            "cause": "outliers",
        },
    }
}


@pytest.mark.parametrize(
    "variant",
    [
        RULES.encode("utf-8-sig"),
        RULES.encode("utf-16"),
        RULES.replace("\n", "\r\n"),
        RULES.replace("\n", "\r"),
        RULES.replace("\n", "  \n\n"),
        f"# ours\n---\n{RULES}...\n",
        json.dumps(AS_JSON, indent="\t").encode("utf-8-sig"),
        json.dumps(AS_JSON, separators=(",", ":")),
    ],
    ids=["bom", "utf-16", "crlf", "cr", "blanks", "markers", "json with tabs", "tight json"],
)
def test_harmless_differences_change_nothing(variant):
    assert findings(variant) == findings(RULES)


def test_json_may_escape_any_character():
    summary = "\N{FIRE} \\ud83d\\udd25 \N{DEGREE SIGN}"
    assert summary in pick(findings(json.dumps({"rules": {"a": {"sql": "select 1", "summary": summary}}})), "summary")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rules:", "rule:", "line 1: there is no key 'rule'; did you mean 'rules'?"),
        ("input_bound", "input_bond", "line 2: there is no rule 'input_bond'; did you mean 'input_bound'?"),
        ("warn_share", "warnshare", "line 3: input_bound has no parameter 'warnshare'; did you mean 'warn_share'?"),
        ("0.9", "90", "line 3: input_bound.warn_share must be from 0 to 1"),
        ("0.9", "", "line 3: input_bound.warn_share has no value"),
        ("    warn", "\twarn", "indent with spaces"),
        ("late_steps", "input_bound", "line 4: 'input_bound' comes twice"),
        ("share: ", "share:\xa0", "line 3: it has a no-break space"),
        ("rules:", "```yaml\nrules:", "remove the Markdown fence"),
        ("rules:", "// ours\nrules:", "a comment starts with #"),
        ("late_steps", "hang", "line 4: the name 'hang' is taken"),
        ("late_steps", "../up", "line 4: a rule's name has"),
        ("from steps", "from stepz", "line 4: late_steps: no such table: stepz; did you mean 'steps'?"),
        ("duration_ns", "duration", "no such column: duration; did you mean 'duration_ns'?"),
        (":first", ":last", "the parameter :last has no value"),
        ("{ms}", "{mss}", "did you mean {ms}?"),
        ("{first: 4, mode: train}", "\n      first: 4,5", "line 9: first is '4,5'"),
        ("fix:", "fixes:", "line 10: there is no key 'fixes'; did you mean 'fix'?"),
        ("Look at", "Look: at", "line 10: mapping values are not allowed in this context; put quotes"),
        ("cause: outliers", "cause: outlier", "line 11: there is no cause 'outlier'; did you mean 'outliers'?"),
        ("cause: outliers", "severity: high", "line 11: a severity is info, warning or critical"),
        ("cause: outliers", "cause: gc\n---\nrules: {}", "line 13: a second YAML document"),
    ],
)
def test_a_wrong_file_gives_the_line_and_the_cause(old, new, message):
    assert message in refusal(RULES.replace(old, new)).partition("rules.yaml: ")[2]


@pytest.mark.parametrize("query", ["delete from steps", "attach 'made.db' as other", "select 1; vacuum into 'made.db'"])
def test_a_query_only_reads(query):
    assert re.search("read-only|one statement", refusal(json.dumps({"rules": {"mine": {"sql": query}}})))
    assert not Path("made.db").exists()


def test_a_query_is_bounded_in_time_and_in_rows():
    endless = "with recursive n(i) as (select 1 union all select i + 1 from n) select {} from n"
    rules = json.dumps({"rules": {"mine": {"sql": endless.format("max(i)"), "timeout_s": 0.05}}})
    assert "the rule mine failed: the query ran past its time limit" in refusal(rules)
    assert "warning: the rule mine failed" in run("watch", "trace.json", "--rule-file", "rules.yaml").stderr
    assert pick(findings(json.dumps({"rules": {"mine": {"sql": endless.format("i")}}})), "rule").count("mine") == 100


def test_a_wrong_file_stops_record_before_the_job():
    assert "missing.yaml: No such file" in run("record", "--rule-file", "missing.yaml", "touch", "x", status=125).stderr
    assert "did you mean 'hang'" in run("record", "--rule", "hnag.enabled=0", "touch", "x", status=125).stderr
    assert os.listdir() == []


@pytest.mark.parametrize("action", ['"input_bound=command:echo 1 >> taken"', "\n  - command: echo 1 >> taken"])
def test_a_files_actions_are_for_watch_and_record_alone(action):
    findings(f"actions: {action}")
    assert not Path("taken").exists()
    run("watch", "trace.json", "--rule-file", "rules.yaml")
    assert Path("taken").read_text() == "1\n"


def test_the_manuals_example_works():
    example = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/rule-files.md").read_text(), re.DOTALL)[1]
    assert "slow_steps" in pick(findings(example, "--rule", "slow_steps.limit_ms=5"), "rule")
    assert "slow_steps" not in pick(findings(example), "rule")
