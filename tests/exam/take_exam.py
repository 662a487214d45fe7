"""Records each script, applies its fix, and marks the diagnosis. docs/architecture.md has the method."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
STEPSCOPE = os.environ.get("STEPSCOPE_TEST_EXECUTABLE", HERE.parents[1] / "build" / "release" / "stepscope")
QUIET = {"HF_HUB_OFFLINE": "1", "TF_CPP_MIN_LOG_LEVEL": "3", "GLOO_SOCKET_IFNAME": "lo", "PYTHONDONTWRITEBYTECODE": "1"}


def stepscope(*arguments):
    done = subprocess.run([STEPSCOPE, *arguments], capture_output=True, text=True, env={**os.environ, **QUIET})
    if done.returncode:
        sys.exit(f"stepscope {' '.join(map(str, arguments))} failed:\n{done.stderr}")
    return done.stdout


def record(script, folder, *arguments):
    stepscope("record", "-o", folder, "--", sys.executable, script, *arguments)
    return json.loads(stepscope("report", folder, "--format", "json"))


def time_at_stake(cause, folder, report):
    """What the finding's speed-up is a ratio of."""
    job = report["job"]
    if cause == "startup":
        return job["initialization_ns"] + job["training_ns"] + job["finalization_ns"]
    if cause == "compile":
        return job["training_ns"]
    # Both runs take the same steps, but each may find another number of them to be warm-up.
    steps = [row for row in json.loads(stepscope("show", "steps", folder, "--format", "json")) if row["rank"] == 0]
    return sum(row["duration_ns"] for row in steps[3:])


def sit(script, faults, folder):
    """One round: whether the causes and the functions were right, and the predicted and measured speed-ups."""
    before = record(script, folder / "before")
    warnings = [finding for finding in before["findings"] if finding["severity"] != "info"]
    said = ", ".join(f"{w['cause']} ({(w['location'] or {}).get('function', '-')})" for w in warnings) or "nothing"
    if not faults:
        return {"said": said, "cause": not warnings}
    found = [[finding["cause"], (finding["location"] or {}).get("function")] for finding in warnings]
    marks = {"said": said, "cause": [cause for cause, _ in found[: len(faults)]] == [cause for cause, _ in faults]}
    if all(function for _, function in faults):
        marks["function"] = found[: len(faults)] == faults
    predicted = warnings and (before["combined_speedup"] if len(faults) > 1 else warnings[0]["speedup"])
    if predicted:
        advised = next(
            (w["evidence"]["suggested_workers"] for w in warnings if "suggested_workers" in w["evidence"]), 2
        )
        after = record(script, folder / "after", "--fixed", str(advised))
        cause = faults[0][0]
        measured = time_at_stake(cause, folder / "before", before) / time_at_stake(cause, folder / "after", after)
        marks |= {"predicted": predicted, "measured": measured}
    return marks


def share(marks, key):
    given = [mark[key] for mark in marks if key in mark]
    return f"{sum(given)} of {len(given)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--scripts", type=Path, default=HERE / "scripts")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder for the recordings")
    options = parser.parse_args()
    # Each fault's cause and function, the largest first. With no function, the work is in none of the script's.
    answers = json.loads((options.scripts / "answers.json").read_text())
    scripts = {path.stem: path for path in options.scripts.rglob("*.py")}
    faulty, healthy, errors = [], [], {}
    print("| Script | Warnings | Right | Predicted | Measured | Error |\n|---|---|---|---|---|---|")
    for name in options.names or [*answers, *sorted(name for name in scripts if name.startswith("healthy_"))]:
        with tempfile.TemporaryDirectory() as scratch:
            folders = [(options.keep or Path(scratch)) / f"{name}-{i}" for i in range(options.rounds)]
            rounds = [sit(scripts[name], answers.get(name), folder) for folder in folders]
        (faulty if name in answers else healthy).extend(rounds)
        timed = [marks for marks in rounds if "predicted" in marks]
        figures = " | | "
        if timed:
            predicted, measured = (
                statistics.median(marks[key] for marks in timed) for key in ("predicted", "measured")
            )
            errors[name] = abs(predicted / measured - 1)
            figures = f"{predicted:.2f} | {measured:.2f} | {100 * (predicted / measured - 1):+.0f}%"
        right = [marks["cause"] and marks.get("function", True) for marks in rounds]
        said = rounds[right.index(False) if False in right else 0]["said"]
        print(f"| {name} | {said} | {sum(right)} of {len(right)} | {figures} |", flush=True)
    print(f"\nThe right cause first: {share(faulty, 'cause')}. The right function: {share(faulty, 'function')}.")
    print(f"Healthy jobs with no warning: {share(healthy, 'cause')}.")
    if errors:
        worst = max(errors, key=errors.get)
        print(f"Error of the prediction: {statistics.median(errors.values()):.0%} at the median, ", end="")
        print(f"{errors[worst]:.0%} at worst ({worst}).")


if __name__ == "__main__":
    main()
