"""What an estimator took in its `rules`."""

from __future__ import annotations

from ._actions import Action, ActionList
from .rule_configs import OverallSystemUsage, _RuleConfig


class ProfilerRule:
    """Make one with `sagemaker`, and give it to `stepscope.record(rules=[...])`."""

    def __init__(self, base_config: _RuleConfig, name: str, actions: Action | ActionList | None) -> None:
        if not isinstance(base_config, _RuleConfig):
            raise TypeError(f"base_config must be a rule of rule_configs, such as BatchSize(), not {base_config!r}")
        if actions is not None and not isinstance(actions, (Action, ActionList)):
            raise TypeError(f"actions must be an action of rule_configs or an ActionList, not {actions!r}")
        self.name = name or base_config.rule_name
        self._config, self._actions = base_config, actions

    @classmethod
    def sagemaker(
        cls,
        base_config: _RuleConfig,
        name: str | None = None,
        container_local_output_path: str | None = None,
        s3_output_path: str | None = None,
        instance_type: str | None = None,
        volume_size_in_gb: int | None = None,
        *,
        actions: Action | ActionList | None = None,
    ) -> ProfilerRule:
        """The rule's parameters, and what to do when it fires. Rules need no container, so its arguments do nothing."""
        return cls(base_config, name or "", actions)

    def _options(self) -> list[tuple[str, str]]:
        rules = self._config._rules()
        options = [
            ("rule", f"{rule.rule_name}.{name}={value}")
            for rule in rules
            for name, value in vars(rule).items()
            if value is not None
        ]
        # OverallSystemUsage gives figures for every job, and so never fires.
        names = ",".join(rule.rule_name for rule in rules if not isinstance(rule, OverallSystemUsage))
        actions = self._actions._options() if self._actions and names else []
        return options + [(option, f"{names},info={action}") for option, action in actions]
