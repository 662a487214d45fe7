"""The base of rules that are written in Python."""

from __future__ import annotations

import abc
import contextlib
import os
from typing import Any, Iterable

from stepscope import _library

from ..analysis.utils import no_refresh
from ..exceptions import RuleEvaluationConditionMet
from ..profiler._source import logger
from .req_tensors import RequiredTensors


class Rule(abc.ABC):
    """`action_str` is SageMaker's JSON, or an action as `--action` takes it. It is taken when the rule first fires."""

    def __init__(self, base_trial: Any, action_str: str | None = "", other_trials: Iterable[Any] | None = None) -> None:
        if not (action_str is None or isinstance(action_str, str)):
            raise TypeError(f"action_str takes text, not {action_str!r}; give other trials as other_trials=")
        self.base_trial = base_trial
        self.other_trials = None if other_trials is None else list(other_trials)
        self.trials = [base_trial, *(self.other_trials or ())]
        self.req_tensors = RequiredTensors(base_trial, self.other_trials)
        self.logger, self.rule_name = logger, type(self).__name__
        self.report = {"RuleTriggered": 0, "Violations": 0, "Details": {}, "Datapoints": 0, "RuleParameters": ""}
        self._due_actions = (action_str or "").strip()
        if self._due_actions:
            _library.call("smdebug_actions", {"actions": self._due_actions, "path": base_trial.path})

    def set_required_tensors(self, step: int) -> None:  # noqa: B027
        """Adds to `req_tensors` what this global step needs. It is skipped if any of that was not saved."""

    @abc.abstractmethod
    def invoke_at_step(self, step: int) -> Any:
        """Returns true if the rule's condition is met at this global step."""

    def invoke(self, step: int) -> None:
        """Waits for the step and judges it. Raises RuleEvaluationConditionMet if the rule fires."""
        self.base_trial.wait_for_steps([step])
        # So that both methods see the same steps.
        with no_refresh(self.trials):
            self.req_tensors.clear()
            self.set_required_tensors(step)
            self.req_tensors.fetch()
            is_met = self.invoke_at_step(step)
        if is_met:
            self._take_actions(step)
            raise RuleEvaluationConditionMet(self.rule_name, step)

    def _take_actions(self, step: int) -> None:
        actions, self._due_actions = self._due_actions, ""
        if not actions:
            return
        from stepscope._notebook.server import _executable

        with contextlib.suppress(Exception):  # only the capture action needs it, and says so if it is missing
            os.putenv("STEPSCOPE_PRIVATE_EXECUTABLE", "stepscope")
            os.putenv("STEPSCOPE_PRIVATE_EXECUTABLE", _executable())
        store = self.base_trial._store
        job = {"path": store.path, "run_folder": store.run_folder, "has_ended": store.has_ended or None}
        finding = {"rule": self.rule_name, "summary": f"its condition was met at step {step}"}
        _library.call("smdebug_actions", {"actions": actions, **job, **finding})
