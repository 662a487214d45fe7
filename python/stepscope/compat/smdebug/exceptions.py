"""smdebug's exceptions, with its constructors' arguments and attributes."""

from __future__ import annotations

from typing import Any


def _step_text(step: int, mode: Any) -> str:
    return f"step {step} of mode {getattr(mode, 'name', 'GLOBAL')}"


class SMDebugError(Exception):
    """The base of the others. Each keeps its arguments in `args`, so that it can be pickled."""


class TensorUnavailable(SMDebugError):
    def __init__(self, tname: str) -> None:
        super().__init__(tname)
        self.tname = tname

    def __str__(self) -> str:
        return f"no tensor named {self.tname} was saved"


class TensorUnavailableForStep(SMDebugError):
    def __init__(self, tname: str, step: int, mode: Any = None, has_reductions: bool = False) -> None:
        super().__init__(tname, step, mode, has_reductions)
        self.tname, self.step, self.mode, self.has_reductions = tname, step, mode, has_reductions

    def __str__(self) -> str:
        hint = ". Only its reductions were saved; read them with reduction_values()" if self.has_reductions else ""
        return f"the value of {self.tname} was not saved in {_step_text(self.step, self.mode)}{hint}"


class ShapeUnavailableForStep(SMDebugError):
    def __init__(self, tname: str, step: int, mode: Any = None) -> None:
        super().__init__(tname, step, mode)
        self.tname, self.step, self.mode = tname, step, mode

    def __str__(self) -> str:
        return f"the shape of {self.tname} was not saved in {_step_text(self.step, self.mode)}"


class StepUnavailable(SMDebugError):
    def __init__(self, step: int, mode: Any) -> None:
        super().__init__(step, mode)
        self.step, self.mode = step, mode

    def __str__(self) -> str:
        return f"{_step_text(self.step, self.mode)} was not saved"


class StepNotYetAvailable(SMDebugError):
    def __init__(self, step: int, mode: Any) -> None:
        super().__init__(step, mode)
        self.step, self.mode = step, mode

    def __str__(self) -> str:
        return f"the job has not yet reached {_step_text(self.step, self.mode)}"


class NoMoreData(SMDebugError):
    def __init__(self, step: int, mode: Any, last_step: int) -> None:
        super().__init__(step, mode, last_step)
        self.step, self.mode, self.last_step = step, mode, last_step

    def __str__(self) -> str:
        return f"the job ended before {_step_text(self.step, self.mode)}; its last saved step is {self.last_step}"


class NoMoreProfilerData(SMDebugError):
    def __init__(self, timestamp: float) -> None:
        super().__init__(timestamp)
        self.timestamp = timestamp

    def __str__(self) -> str:
        return f"the job ended before the time {self.timestamp} (microseconds since 1970)"


class InvalidWorker(SMDebugError):
    def __init__(self, worker: str) -> None:
        super().__init__(worker)
        self.worker = worker

    def __str__(self) -> str:
        return f"the job has no worker named {self.worker}"


class MissingCollectionFiles(SMDebugError):
    def __str__(self) -> str:
        return "the job ended without writing the collections of all its workers"


class RuleEvaluationConditionMet(SMDebugError):
    def __init__(self, rule_name: str, step: int, end_of_rule: bool = False) -> None:
        super().__init__(rule_name, step, end_of_rule)
        self.rule_name, self.step, self.end_of_rule = rule_name, step, end_of_rule

    def __str__(self) -> str:
        return f"the rule {self.rule_name} fired at step {self.step}"
