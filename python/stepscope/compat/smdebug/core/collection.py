"""Named groups of tensors, each with its own settings."""

from __future__ import annotations

from typing import Any, Iterable

from .reduction_config import ReductionConfig
from .save_config import SaveConfig


class CollectionKeys:
    DEFAULT = "default"
    ALL = "all"
    INPUTS = "inputs"
    OUTPUTS = "outputs"
    WEIGHTS = "weights"
    GRADIENTS = "gradients"
    LOSSES = "losses"
    BIASES = "biases"
    LAYERS = "layers"
    SM_METRICS = "sm_metrics"
    OPTIMIZER_VARIABLES = "optimizer_variables"
    METRICS = "metrics"
    PREDICTIONS = "predictions"
    LABELS = "labels"


class Collection:
    """A setting that is None goes by the hook's."""

    def __init__(
        self,
        name: str,
        include_regex: Iterable[str] | None = None,
        tensor_names: Iterable[str] | None = None,
        reduction_config: ReductionConfig | None = None,
        save_config: SaveConfig | None = None,
        save_histogram: bool = True,
    ) -> None:
        self.name = name
        self.include_regex: list[str] = []
        self.tensor_names = set(tensor_names or ())
        self.reduction_config = reduction_config
        self.save_config = save_config
        self.save_histogram = save_histogram
        self._modules: list[tuple[Any, bool, bool]] = []
        self.include(include_regex or ())

    def include(self, t: str | Iterable[str]) -> None:
        """Add the tensors whose names hold a match of the regular expression, or of any in a list."""
        self.include_regex += [t] if isinstance(t, str) else t

    def add_tensor_name(self, tname: str) -> None:
        self.tensor_names.add(tname)

    def has_tensor_name(self, tname: str) -> bool:
        return tname in self.tensor_names

    def add_module_tensors(self, module: Any, inputs: bool = False, outputs: bool = True) -> None:
        """Add what goes into or comes out of a PyTorch module."""
        self._modules.append((module, inputs, outputs))

    def __repr__(self) -> str:
        return f"Collection({self.name!r})"
