"""What to do when a rule fires."""

from __future__ import annotations

import json
import os
import re


def _checked(name: str, value: object, pattern: str, wanted: str) -> str:
    if not isinstance(value, str) or not re.fullmatch(pattern, value):
        raise ValueError(f"{name} must be {wanted}, not {value!r}")
    return value


class Action:
    def __init__(self, name: str, **parameters: str) -> None:
        self.action_parameters = {**parameters, "name": name}

    def serialize(self) -> str:
        """JSON that `--action` takes."""
        return json.dumps(self.action_parameters)

    def _options(self) -> list[tuple[str, str]]:
        return [("action", self.serialize())]


class StopTraining(Action):
    """Stops the one SageMaker job whose name starts with the prefix. With none it stops this job, wherever it runs."""

    def __init__(self, training_job_prefix: str | None = None) -> None:
        super().__init__("stoptraining")
        if training_job_prefix is not None:
            self.action_parameters["training_job_prefix"] = _checked(
                "training_job_prefix", training_job_prefix, "[A-Za-z0-9-]+", "letters, digits and hyphens"
            )

    def _options(self) -> list[tuple[str, str]]:
        if "training_job_prefix" in self.action_parameters or os.environ.get("TRAINING_JOB_NAME"):
            return super()._options()
        # It arrives as KeyboardInterrupt, which a notebook's kernel survives.
        return [("action", "stop:INT")]


class Email(Action):
    """Sends email through SNS."""

    def __init__(self, email_address: str) -> None:
        pattern = r"[^@\s:]+@[\w-]+(\.[\w-]+)+"
        super().__init__("email", endpoint=_checked("email_address", email_address, pattern, "like you@example.org"))


class SMS(Action):
    """Sends a text message through SNS."""

    def __init__(self, phone_number: str) -> None:
        super().__init__("sms", endpoint=_checked("phone_number", phone_number, r"\+[0-9]{1,15}", "like +15550100"))


class ActionList:
    """Several actions, taken in order."""

    def __init__(self, *actions: Action) -> None:
        if not all(isinstance(action, Action) for action in actions):
            raise TypeError("an ActionList takes StopTraining, Email and SMS objects, each as an argument")
        self.actions = actions

    def serialize(self) -> str:
        """JSON that `--action` takes."""
        return json.dumps([action.action_parameters for action in self.actions])

    def _options(self) -> list[tuple[str, str]]:
        return [option for action in self.actions for option in action._options()]
