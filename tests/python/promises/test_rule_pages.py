"""`stepscope rules` lists the registry, and docs/rules/ has a section for each rule, with its parameters."""

import json
import re
import runpy

import pytest
from support import EXECUTABLE, ROOT, Trace, pick, run

PAGES = sorted((ROOT / "docs/rules").glob("*.md"))


def listed(*rules):
    return json.loads(run("rules", *rules, "--format", "json").stdout)


def rules_on(page):
    return re.findall(r"^## `(\w+)`$", page.read_text(), re.M)


def test_every_rule_has_one_section():
    names = pick(listed(), "rule")
    assert len(names) == len(re.findall(r"\bX\(\w+\)", (ROOT / "src/rules/core/all_rules.h").read_text()))
    assert sorted(rule for page in PAGES for rule in rules_on(page)) == sorted(names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_has_the_rules_of_its_folder_and_their_parameters(page):
    source = "".join(path.read_text() for path in (ROOT / "src/rules" / page.stem).glob("*.c"))
    assert [rule for rule in rules_on(page) if f'"{rule}"' not in source] == []
    names = ", ".join(f"`{rule}`" for rule in rules_on(page))
    assert f"(rules/{page.name}) | {names} |" in (ROOT / "docs/rules.md").read_text()
    with_tables = runpy.run_path(str(ROOT / "scripts/write_rule_reference.py"))["with_tables"]
    assert with_tables(EXECUTABLE, page.read_text()) == page.read_text(), "run `make docs`"


def test_the_defaults_are_listed_as_a_user_would_give_them():
    rows = listed(*pick(listed(), "rule"))
    defaults = {f"{row['rule']}.{row['parameter']}": row["default"] for row in rows}
    assert (defaults["DeadRelu.threshold_layer"], defaults["DeadRelu.tensor_regex"]) == ("50", "None")
    assert (defaults["BatchSize.scan_interval_us"], defaults["StepOutlier.mode"]) == ("60000000", "None")
    trace = Trace().step(0, 0, 10).op("aten::mm", 0, 10).write()
    run("report", trace, *[word for name, value in defaults.items() for word in ("--rule", f"{name}={value}")])


def test_a_wrong_rule_gets_the_nearest_name():
    assert "did you mean 'input_bound'?" in run("rules", "input_bond", status=2).stderr
