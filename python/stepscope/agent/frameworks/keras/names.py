"""Names Keras's tensors as SageMaker Debugger does, and says what each one is."""

from __future__ import annotations

from typing import Any

from ...tensors import native_api as kinds
from ...tensors.class_ids import ToClassIds, argmax_ids, first_ids, threshold_ids
from ...tensors.values import TensorInfo

_ACTIVATIONS = ("activations", "layers")
_FUNCTIONS = {"relu": kinds.RELU, "relu6": kinds.RELU, "tanh": kinds.TANH, "sigmoid": kinds.SIGMOID}


def variable_info(variable: Any, model: Any) -> tuple[TensorInfo, TensorInfo]:
    """Its own, and its gradient's. The model is None under a tape."""
    path = str(getattr(variable, "path", None) or variable.name).split(":")[0]
    if model is not None and path.startswith(model.name + "/") and path.count("/") > 1:
        path = path[len(model.name) + 1 :]
    layer, _, own = path.rpartition("/")
    name = f"weights/{path}:0" if model is None else f"{layer}/weights/{path}:0"
    role, sort = (kinds.BIAS, "biases") if "bias" in own else (kinds.WEIGHT, "weights")
    info = TensorInfo(name, role, (sort,), layer, trained=kinds.TRAINED if variable.trainable else kinds.FROZEN)
    return info, TensorInfo(f"gradients/{path}Grad", kinds.GRADIENT, ("gradients",), layer)


def _kind_of(layer: Any) -> int:
    kind = type(layer).__name__
    if kind == "ReLU":
        return 0 if layer.negative_slope else kinds.RELU
    if kind == "Embedding":
        return kinds.EMBEDDING
    function = _FUNCTIONS.get(getattr(getattr(layer, "activation", None), "__name__", ""), 0)
    # What goes into the function of a layer that has weights is never seen, and a recurrent one applies it inside.
    return function if kind == "Activation" or (function == kinds.RELU and not hasattr(layer, "cell")) else 0


def layer_info(layer: Any, *, is_input: bool) -> TensorInfo:
    kind, axis = _kind_of(layer), 1 if getattr(layer, "data_format", None) == "channels_first" else -1
    if not is_input:
        return TensorInfo(f"{layer.name}/outputs", kinds.LAYER_OUTPUT, _ACTIVATIONS, layer.name, kind, unit_axis=axis)
    is_function = type(layer).__name__ in ("Activation", "ReLU") and kind
    categories = ("inputs", "layers") if kind == kinds.EMBEDDING else _ACTIVATIONS if is_function else ("layers",)
    kind = kind if is_function or kind == kinds.EMBEDDING else 0
    return TensorInfo(f"{layer.name}/inputs", kinds.LAYER_INPUT, categories, layer.name, kind, unit_axis=axis)


INPUTS = TensorInfo("inputs", kinds.MODEL_INPUT, ("inputs",))
LABELS = TensorInfo("labels", kinds.LABELS, ("labels", "outputs"))
PREDICTIONS = TensorInfo("predictions", kinds.PREDICTIONS, ("predictions", "outputs"))


def logged_info(name: str) -> TensorInfo:
    return (
        TensorInfo(name, kinds.LOSS, ("losses",))
        if name in ("loss", "val_loss")
        else TensorInfo(name, kinds.SCALAR, ("metrics",))
    )


def class_ids_for(loss: Any) -> tuple[ToClassIds | None, ToClassIds | None]:
    """How to get classes from predictions and from labels, for a loss as `compile` takes it."""
    name = (loss if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)).lower()
    if "crossentropy" not in name:
        return None, None
    if "binary" in name:
        return threshold_ids(0 if getattr(loss, "from_logits", False) else 0.5), threshold_ids(0.5)
    return argmax_ids(-1), first_ids if "sparse" in name else argmax_ids(-1)
