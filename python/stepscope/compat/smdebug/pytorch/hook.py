"""The hook for PyTorch."""

from __future__ import annotations

import re
import weakref
from typing import Any, ClassVar, Mapping

import torch

from ....agent.frameworks.pytorch.names import Layer, Model
from ....agent.frameworks.pytorch.watcher import IGNORED, PART, TorchWatcher
from ....agent.tensors import native_api as kinds
from ....agent.tensors.settings import Settings
from ....agent.tensors.values import TensorInfo
from ..core.hook import BaseHook, _get_hook


class _Watcher(TorchWatcher):
    """A step is one call of a registered module, and lasts until the next."""

    def __init__(self, hook: Hook) -> None:
        super().__init__(hook._guard, torch)
        self.registered: list[Model] = []
        self.losses: weakref.WeakSet[Any] = weakref.WeakSet()
        self._hook = hook

    def layer_of(self, module: Any) -> Layer | None:
        return next(filter(None, (model.layer(module) for model in self.registered)), None)

    def begin_outermost(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        module, inputs = args[0], (*args[1:], *kwargs.values())
        if self.in_backward or torch.jit.is_tracing():
            self.state.calls = IGNORED
            return None
        # A module that is compiled after it was registered is still called through its wrapper.
        inner = vars(module).get("_modules", {}).get("_orig_mod")
        model = next((each for each in self.registered if each.module() is (module if inner is None else inner)), None)
        model = model or next((each for each in self.registered if each.module() is module), None)
        if model is not None:
            self.saver = self._hook._begin_step()
            self.begin_step()
            self.enter(model)
            if inner is not None:
                self.state.calls = IGNORED
        if not self.models:
            return None
        layer = model.layer(model.module()) if model is not None else self.layer_of(module)
        if type(module).__hash__ is not None and module in self.losses:
            return None, type(module).__name__, module, inputs
        if layer is not None and isinstance(module, self.loss_type):
            return None, layer.name, module, inputs
        if layer is not None and self.saver.wants():
            self.save_inputs(layer, inputs)
            return layer, None, None, None
        return None

    def end_outermost(self, token: Any, result: Any, error: BaseException | None) -> None:
        layer, loss_name, module, inputs = token
        if layer is not None:
            self.save_outputs(layer, result)
        else:
            self.save_loss(loss_name, type(module).__name__, inputs, result)

    def loss_name(self, module: Any, layer: Layer | None) -> str | None:
        return type(module).__name__ if module in self.losses else None if layer is None else layer.name

    def begin_backward(self, roots: Any) -> bool:
        return bool(self.models)

    def end_backward(self) -> None:
        self.save_gradients()

    def record(self, name: str, value: Any) -> None:
        for index, x in self.numbered(name + "_output", value) if self.models else ():
            add = self.saver.add_scalar if x.numel() == 1 else self.saver.add
            add(TensorInfo(f"{name}_output_{index}", kinds.OTHER), x, self.arrays)


class Hook(BaseHook):
    """Saves the parameters, gradients, inputs and outputs of the modules that it is given, as its collections say."""

    _COLLECTIONS: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "weights": ("^(?!gradient).*weight",),
        "biases": ("^(?!gradient).*bias",),
        "gradients": ("^gradient",),
        "losses": ("[Ll]oss_(?!input).*output",),
        "default": (),
        "all": (),
    }
    _ALWAYS_SAVED = ("losses",)

    def _start_guarding(self) -> None:
        super()._start_guarding()
        self._watcher = _Watcher(self)
        self._guard.run(PART, self._watcher.install)

    def _settings(self) -> Settings:
        for collection in self._collections.values():
            while collection._modules:
                module, has_inputs, has_outputs = collection._modules.pop()
                layer = self._watcher.layer_of(module)
                name = re.escape(type(module).__name__ if layer is None else layer.name)
                collection.include([f"^{name}_input_"] * has_inputs + [f"^{name}_output_"] * has_outputs)
        return super()._settings()

    def register_module(self, module: Any) -> None:
        """Each call of it begins a step."""
        if not isinstance(module, torch.nn.Module):
            raise TypeError(f"register_module takes a torch.nn.Module, not {type(module).__name__}")
        if all(model.module() is not module for model in self._watcher.registered):
            self._watcher.registered.append(Model(module, type(getattr(module, "_orig_mod", module)).__name__))

    register_hook = register_module

    def register_loss(self, loss_module: Any) -> None:
        if not isinstance(loss_module, torch.nn.Module):
            raise TypeError(f"register_loss takes a loss module, not {type(loss_module).__name__}")
        self._watcher.losses.add(loss_module)

    def record_tensor_value(self, tensor_name: str, tensor_value: Any) -> None:
        """Offer a tensor as `NAME_output_0`, such as a loss that no module computed. The collections decide."""
        if not isinstance(tensor_value, torch.Tensor):
            raise TypeError(f"record_tensor_value takes a torch.Tensor, not {type(tensor_value).__name__}")
        self._guard.run(PART, self._watcher.record, tensor_name, tensor_value)


def get_hook(json_config_path: str | None = None, create_if_not_exists: bool = False) -> Hook | None:
    """The last hook that was made; or, if asked, one from the configuration file. None if there is neither."""
    return _get_hook(Hook, json_config_path, create_if_not_exists)
