"""Names a PyTorch model's tensors as SageMaker Debugger does, and says what each one is."""

from __future__ import annotations

import weakref
from typing import Any, Iterator, NamedTuple

from ...tensors import native_api as kinds
from ...tensors.values import TensorInfo

_LAYER_KINDS = {"ReLU": kinds.RELU, "ReLU6": kinds.RELU, "Tanh": kinds.TANH, "Sigmoid": kinds.SIGMOID}
_LAYER_KINDS["Embedding"] = kinds.EMBEDDING
_CHANNELS_FIRST = ("Conv1d", "ConvTranspose1d", "BatchNorm1d", "InstanceNorm1d", "SyncBatchNorm", "GroupNorm")
_ACTIVATIONS = ("activations", "layers")


class Layer(NamedTuple):
    name: str  # that its tensors begin with
    path: str
    kind: int = 0
    is_leaf: bool = False
    is_root: bool = False
    channels: int | None = None  # see _channels_of

    def input(self, index: int, x: Any, channels: int = 0) -> TensorInfo:
        name = f"{self.name}_input_{index}"
        categories: tuple[str, ...] = ("inputs",) if self.kind == kinds.EMBEDDING else _ACTIVATIONS if self.kind else ()
        if self.is_root and not self.kind and index == 0:
            return TensorInfo(name, kinds.MODEL_INPUT, ("inputs",), self.path)
        return TensorInfo(name, kinds.LAYER_INPUT, categories, self.path, self.kind, unit_axis=_unit_axis(x, channels))

    def output(self, index: int, x: Any, channels: int = 0) -> TensorInfo:
        categories = _ACTIVATIONS * (self.is_leaf or self.is_root) + ("outputs",) * self.is_root
        name = f"{self.name}_output_{index}"
        return TensorInfo(name, kinds.LAYER_OUTPUT, categories, self.path, self.kind, unit_axis=_unit_axis(x, channels))


def _unit_axis(x: Any, channels: int) -> int:
    """Of three axes, the units are the last after a linear layer, and the second after a convolution."""
    return 1 if x.ndim >= 4 or (x.ndim == 3 and channels and not x.is_nested and x.shape[1] == channels) else -1


def _channels_of(module: Any) -> int | None:
    """Of a layer for sequences that has them first. 0 for another layer with weights, and None for the rest."""
    if any(each.__name__ in _CHANNELS_FIRST for each in type(module).__mro__):
        sizes = vars(module)
        return int(sizes.get("out_channels") or sizes.get("num_features") or sizes.get("num_channels") or 0)
    return 0 if module._parameters else None


def _kind_of(module: Any) -> int:
    return next((_LAYER_KINDS[each.__name__] for each in type(module).__mro__ if each.__name__ in _LAYER_KINDS), 0)


def _tidy(path: str) -> str:
    return ".".join(part for part in path.split(".") if part != "_orig_mod")


def parameter_info(name: str, layer: str, parameter: Any) -> tuple[TensorInfo, TensorInfo]:
    """Its own, and its gradient's."""
    role, sort = (kinds.BIAS, "biases") if "bias" in name.rpartition(".")[2] else (kinds.WEIGHT, "weights")
    own = TensorInfo(name, role, (sort,), layer, trained=kinds.TRAINED if parameter.requires_grad else kinds.FROZEN)
    return own, TensorInfo("gradient/" + name, kinds.GRADIENT, ("gradients",), layer)


class Model:
    """It keeps no module alive."""

    def __init__(self, module: Any, name: str, prefix: str = "") -> None:
        self.module = weakref.ref(module)
        self.name = name
        self.was_trained = self.trains_in_eval_mode = False
        self.prefix = prefix  # tells its layers from another model's
        self._layers: dict[int, tuple[weakref.ref[Any], Layer]] = {}
        self.rescan()

    def rescan(self) -> None:
        root = self.module()
        self._layers.clear()
        for path, module in root.named_modules() if root is not None else ():
            path = self.prefix + _tidy(path) if path else self.name
            is_leaf = not module._modules or any(each is not None for each in module._parameters.values())
            layer = Layer(path, path, _kind_of(module), is_leaf, module is root, _channels_of(module))
            self._layers[id(module)] = weakref.ref(module), layer
        self.embeds = any(layer.kind == kinds.EMBEDDING for _, layer in self._layers.values())

    def layer(self, module: Any) -> Layer | None:
        reference, layer = self._layers.get(id(module), (None, None))
        return layer if reference is not None and reference() is module else None

    def parameters(self) -> Iterator[tuple[TensorInfo, TensorInfo, Any]]:
        root = self.module()
        for path, parameter in root.named_parameters() if root is not None else ():
            path = _tidy(path)
            owner = path.rpartition(".")[0]
            layer = self.prefix + owner if owner else self.name
            yield (*parameter_info(f"{self.name}_{path}", layer, parameter), parameter)
