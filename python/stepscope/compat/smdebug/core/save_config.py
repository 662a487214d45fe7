"""At which steps tensors are saved."""

from __future__ import annotations

from typing import Any, Iterable, Mapping

from ....agent.tensors.settings import SAGEMAKER_INTERVAL, Cadence, make_cadence
from .modes import ModeKeys


class SaveConfigMode:
    """The steps in `save_steps`, and the multiples of `save_interval` from `start_step` up to `end_step`.

    With neither, the interval is 500.
    """

    def __init__(
        self,
        save_interval: int | str | None = None,
        start_step: int | str | None = None,
        end_step: int | str | None = None,
        save_steps: Iterable[int] | str | None = None,
    ) -> None:
        listed = save_steps if save_steps is None or isinstance(save_steps, (str, int)) else list(save_steps)
        given = {"save_interval": save_interval, "start_step": start_step, "end_step": end_step, "save_steps": listed}
        self.save_interval, self.start_step, self.end_step, steps, _ = make_cadence(given, Cadence(SAGEMAKER_INTERVAL))
        self.save_steps = sorted(steps)

    def _cadence(self) -> Cadence:
        return Cadence(self.save_interval, self.start_step, self.end_step, frozenset(self.save_steps))

    def should_save_step(self, step_num: int) -> bool:
        return self._cadence().has(step_num, 1)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SaveConfigMode) and vars(self) == vars(other)

    def __repr__(self) -> str:
        return f"SaveConfigMode({', '.join(f'{key}={value}' for key, value in vars(self).items())})"


class SaveConfig:
    """The same steps in every mode, or a SaveConfigMode for each. A mode that is left out goes by the hook's."""

    def __init__(
        self,
        mode_save_configs: Mapping[ModeKeys, SaveConfigMode | None] | None = None,
        save_interval: int | None = None,
        start_step: int | None = None,
        end_step: int | None = None,
        save_steps: Iterable[int] | None = None,
    ) -> None:
        if mode_save_configs is None:
            steps = None if save_steps is None else list(save_steps)
            mode_save_configs = {mode: SaveConfigMode(save_interval, start_step, end_step, steps) for mode in ModeKeys}
        for mode, config in mode_save_configs.items():
            if not isinstance(mode, ModeKeys) or not (config is None or isinstance(config, SaveConfigMode)):
                raise ValueError(f"mode_save_configs maps modes to SaveConfigModes, not {mode!r} to {config!r}")
        self.mode_save_configs = {mode: mode_save_configs.get(mode) for mode in ModeKeys}

    @classmethod
    def parse(cls, obj: Any) -> SaveConfig:
        """From a SaveConfig, a SaveConfigMode, a dict of those by mode, or None."""
        if isinstance(obj, SaveConfigMode):
            return cls(dict.fromkeys(ModeKeys, obj))
        if not (obj is None or isinstance(obj, (SaveConfig, Mapping))):
            raise TypeError(f"save_config takes a SaveConfig, not {obj!r}")
        return obj if isinstance(obj, SaveConfig) else cls(obj)

    def get_save_config(self, mode: ModeKeys) -> SaveConfigMode:
        return self.mode_save_configs[mode] or SaveConfigMode()

    def set_save_config(self, mode: ModeKeys, save_config_mode: SaveConfigMode) -> None:
        self.mode_save_configs = SaveConfig({**self.mode_save_configs, mode: save_config_mode}).mode_save_configs

    def should_save_step(self, mode: ModeKeys, step_num: int) -> bool:
        return self.get_save_config(mode).should_save_step(step_num)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SaveConfig) and self.mode_save_configs == other.mode_save_configs

    def __repr__(self) -> str:
        return f"SaveConfig({self.mode_save_configs})"
