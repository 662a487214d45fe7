"""The profiler's rules, with the SDK's parameters and defaults, and the actions. See docs/rules/sagemaker.md."""

from __future__ import annotations

import dataclasses

from ._actions import SMS, ActionList, Email, StopTraining
from ._checks import is_positive

__all__ = [
    "SMS",
    "ActionList",
    "BatchSize",
    "CPUBottleneck",
    "Dataloader",
    "Email",
    "GPUMemoryIncrease",
    "IOBottleneck",
    "LoadBalancing",
    "LowGPUUtilization",
    "MaxInitializationTime",
    "OverallSystemUsage",
    "ProfilerReport",
    "StepOutlier",
    "StopTraining",
]

_MINUTE_US = 60_000_000


class _RuleConfig:
    _percentages: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name in self._percentages:
                if not (value == 0 or is_positive(value)) or value > 100:
                    raise ValueError(f"{self.rule_name}'s {name} must be from 0 to 100, not {value!r}")
            elif name != "mode" and not is_positive(value):
                raise ValueError(f"{self.rule_name}'s {name} must be a number above 0, not {value!r}")

    @property
    def rule_name(self) -> str:
        return type(self).__name__

    def _rules(self) -> list[_RuleConfig]:
        return [self]


@dataclasses.dataclass
class BatchSize(_RuleConfig):
    cpu_threshold_p95: float = 70
    gpu_threshold_p95: float = 70
    gpu_memory_threshold_p95: float = 70
    patience: int = 1000
    window: int = 500
    scan_interval_us: int = _MINUTE_US
    _percentages = ("cpu_threshold_p95", "gpu_threshold_p95", "gpu_memory_threshold_p95")


@dataclasses.dataclass
class CPUBottleneck(_RuleConfig):
    threshold: float = 50
    gpu_threshold: float = 10
    cpu_threshold: float = 90
    patience: int = 1000
    scan_interval_us: int = _MINUTE_US
    _percentages = ("threshold", "gpu_threshold", "cpu_threshold")


@dataclasses.dataclass
class Dataloader(_RuleConfig):
    min_threshold: float = 70
    max_threshold: float = 200
    scan_interval_us: int = _MINUTE_US


@dataclasses.dataclass
class GPUMemoryIncrease(_RuleConfig):
    increase: float = 5
    patience: int = 1000
    window: int = 10
    scan_interval_us: int = _MINUTE_US


@dataclasses.dataclass
class IOBottleneck(_RuleConfig):
    threshold: float = 50
    gpu_threshold: float = 10
    io_threshold: float = 50
    patience: int = 1000
    scan_interval_us: int = _MINUTE_US
    _percentages = ("threshold", "gpu_threshold", "io_threshold")


@dataclasses.dataclass
class LoadBalancing(_RuleConfig):
    threshold: float = 0.5
    patience: int = 1000
    scan_interval_us: int = _MINUTE_US
    _percentages = ("threshold",)


@dataclasses.dataclass
class LowGPUUtilization(_RuleConfig):
    threshold_p95: float = 70
    threshold_p5: float = 10
    window: int = 500
    patience: int = 1000
    scan_interval_us: int = _MINUTE_US
    _percentages = ("threshold_p95", "threshold_p5")


@dataclasses.dataclass
class MaxInitializationTime(_RuleConfig):
    threshold: float = 20
    scan_interval_us: int = _MINUTE_US


@dataclasses.dataclass
class OverallSystemUsage(_RuleConfig):
    scan_interval_us: int = _MINUTE_US


@dataclasses.dataclass
class StepOutlier(_RuleConfig):
    stddev: float = 3
    mode: str | None = None
    n_outliers: int = 10
    scan_interval_us: int = _MINUTE_US


class ProfilerReport(_RuleConfig):
    """All of the rules. A keyword is RULE_PARAMETER, as in `CPUBottleneck_threshold=30`."""

    def __init__(self, opt_out_telemetry: bool = True, **rule_parameters: object) -> None:
        kinds = {kind.__name__.lower(): kind for kind in _RuleConfig.__subclasses__() if kind is not ProfilerReport}
        given: dict[str, dict[str, object]] = {name: {} for name in kinds}
        for key, value in rule_parameters.items():
            rule, _, parameter = key.lower().partition("_")
            if rule not in kinds or parameter not in vars(kinds[rule]()):
                raise ValueError(f"{key} is not a known RULE_PARAMETER name, such as CPUBottleneck_threshold")
            given[rule][parameter] = value
        self._all = [kind(**given[name]) for name, kind in kinds.items()]

    def _rules(self) -> list[_RuleConfig]:
        return self._all
