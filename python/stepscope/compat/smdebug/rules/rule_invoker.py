"""Runs a rule over a job's steps."""

from __future__ import annotations

import itertools

from ..exceptions import (
    NoMoreProfilerData,
    RuleEvaluationConditionMet,
    StepUnavailable,
    TensorUnavailable,
    TensorUnavailableForStep,
)
from ..profiler._source import logger
from .rule import Rule


def invoke_rule(
    rule_obj: Rule, start_step: int | None = 0, end_step: int | None = None, raise_eval_cond: bool = False
) -> None:
    """Judges each saved step from `start_step` up to `end_step`, waiting for those that are yet to come.

    Raises NoMoreData past the job's last step, and with `raise_eval_cond`, RuleEvaluationConditionMet at the first
    firing. Otherwise firings are logged as warnings.
    """
    start, told = start_step or 0, set()
    for step in itertools.count(start) if end_step is None else range(start, end_step):
        try:
            rule_obj.invoke(step)
        except (StepUnavailable, TensorUnavailable, TensorUnavailableForStep) as lack:
            # A rule that asks for a value where there are only reductions would otherwise seem to pass.
            if isinstance(lack, TensorUnavailableForStep) and lack.has_reductions and lack.tname not in told:
                told.add(lack.tname)
                logger.warning("the rule %s skips steps: %s", type(rule_obj).__name__, lack)
        except RuleEvaluationConditionMet as firing:
            if raise_eval_cond:
                raise
            logger.warning("%s", firing)
            if firing.end_of_rule:
                return
        except NoMoreProfilerData:
            return
