"""The manual is true: its commands run, its links lead somewhere, and its reference pages are current."""

import re
import subprocess

import pytest
from live import kill
from manual import PAGES, as_script, commands_of, outputs_in, set_out, shape_of, shown_output_of
from support import EXECUTABLE, ROOT


def name_of(page):
    return str(page.relative_to(ROOT))


def run_commands(commands, aws):
    env = set_out(commands, aws)
    with open("transcript.txt", "w+") as transcript:
        streams = {"stdin": subprocess.DEVNULL, "stdout": transcript, "stderr": transcript}
        shell = subprocess.Popen(["bash", "-c", as_script(commands)], env=env, start_new_session=True, **streams)
        try:
            status = shell.wait(timeout=300)
        finally:
            kill(shell)
        transcript.seek(0)
        return status, transcript.read()


def not_printed(shown, printed):
    """A command must give the verdict that it is shown with. Which advice follows can depend on the figures, so each
    other sentence need only come from some command of the page."""
    anywhere, missing = shape_of("".join(printed.values())), []
    for command, output in shown.items():
        verdict, *rest = shape_of(output)
        missing += [verdict] * (verdict not in shape_of(printed[command]))
        missing += [sentence for sentence in rest if sentence not in anywhere]
    return missing


@pytest.mark.torch
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.quiet] if shown_output_of(page) else [], id=name_of(page))
        for page in PAGES
        if any(commands_of(page))
    ],
)
def test_the_commands_of_a_page_run_in_their_order_and_print_what_it_shows(page, aws):
    status, transcript = run_commands(list(commands_of(page)), aws)
    assert status == 0, transcript[-3000:]
    assert not_printed(shown_output_of(page), outputs_in(transcript)) == [], transcript


def test_other_words_would_be_noticed_and_other_figures_would_not():
    shown = shown_output_of(ROOT / "README.md")
    ((command, output),) = shown.items()
    assert not_printed(shown, {command: re.sub(r"\d", "77", output).replace(" ms ", " s ")}) == []
    for word in ("waits", "num_workers", "compute"):
        (sentence,) = not_printed(shown, {command: output.replace(word, "other")})
        assert word in sentence


@pytest.mark.parametrize("wrong", ["stepscope report logs/ --no-such-option && true", "make no-such-target"])
def test_a_wrong_command_would_be_noticed(wrong, aws):
    assert run_commands([wrong, "true"], aws)[0] == 2


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"\]\(.*?\)", "", prose_of(page)), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", re.sub(r"`[^`\n]*`", "", prose_of(page))):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def test_every_link_leads_somewhere():
    links = [(name_of(page), path, anchor) for page in PAGES for path, anchor in links_of(page)]
    assert len(links) > 100
    assert [link for link in links if not link[1].exists() or (link[2] and link[2] not in anchors_of(link[1]))] == []


def test_the_readme_lists_every_page():
    assert set((ROOT / "docs").glob("*.md")) - {path for path, _ in links_of(ROOT / "README.md")} == set()


@pytest.mark.parametrize(("subject", "page"), [("view", "views"), ("command", "commands")])
def test_a_reference_page_is_what_the_registry_says(subject, page):
    written = subprocess.check_output([ROOT / f"scripts/write_{subject}_reference.py", EXECUTABLE], text=True)
    assert written == (ROOT / f"docs/{page}.md").read_text(), "run `make docs`"
