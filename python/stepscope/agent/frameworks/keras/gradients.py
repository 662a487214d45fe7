"""The gradients of a compiled Keras step, from a second pass over its batch that changes no state.

The step's own graph gives none out, and adding outputs to it could change how it is fused, and so its results.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import random
import sys
import threading
import weakref
from typing import Any, Iterator

# TensorFlow calls these stateful, but they only read, or hold other operators that are looked at too.
_HARMLESS = {"ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VariableShape", "Assert", "If", "While", "Case"}
_HARMLESS |= {"StatefulPartitionedCall", "CudnnRNNV3", "CudnnRNNBackpropV3"}


@contextlib.contextmanager
def _own_random_state() -> Iterator[None]:
    """Tracing runs the model's Python, so this thread draws from copies of the global generators meanwhile.

    Rewinding those afterwards would repeat what the threads that load the data have drawn.
    """
    tracing = {threading.get_ident()}

    def diverted(original: Any, own: Any) -> Any:
        @functools.wraps(original)
        def draw(*args: Any, **kwargs: Any) -> Any:
            return (own if threading.get_ident() in tracing else original)(*args, **kwargs)

        return draw

    numpy = sys.modules["numpy"]
    with contextlib.ExitStack() as stack:
        stack.callback(tracing.clear)
        for module in (random, numpy.random):
            shared = getattr(module.random, "__self__", None)
            own = copy.deepcopy(shared)
            for name, function in list(vars(module).items()) if shared is not None else ():
                # NumPy's `seed` is no method of the generator.
                if getattr(function, "__self__", None) is shared or name == "seed":
                    stack.callback(setattr, module, name, function)
                    setattr(module, name, diverted(function, getattr(own, name)))
        yield


def _has_effects(graph: Any) -> bool:
    registry = sys.modules["tensorflow.python.framework.op_def_registry"]
    definition = graph.as_graph_def()
    nodes = [*definition.node, *(node for function in definition.library.function for node in function.node_def)]
    return any(getattr(registry.get(name), "is_stateful", False) for name in {node.op for node in nodes} - _HARMLESS)


def can_recompute_gradients(keras: Any, model: Any) -> bool:
    """Only Keras's own step is known to be these gradients, and on several devices it would communicate."""
    strategy = getattr(model, "distribute_strategy", None)
    return (
        str(getattr(model.train_step, "__module__", "")).startswith("keras.src.backend")
        and getattr(strategy, "num_replicas_in_sync", 1) == 1
        and keras.distribution.distribution() is None
    )


class GradientRecomputer:
    def __init__(self, keras: Any, model: Any) -> None:
        self._keras = keras
        self._model = weakref.ref(model)
        self._programs: dict[str, Any] = {}  # by the batch's shapes; None for one that would have effects

    def run(self, state: Any, batch: Any) -> tuple[list[Any], Any, Any] | None:
        """The gradients as the loss's scale leaves them, the predictions, and that scale. `state` is JAX's."""
        key = str([(getattr(x, "shape", None), getattr(x, "dtype", None)) for x in self._keras.tree.flatten(batch)])
        if key not in self._programs and len(self._programs) < 4:
            with _own_random_state():
                self._programs[key] = self._for_tensorflow(batch) if state is None else self._for_jax(state, batch)
        program = self._programs.get(key)
        return None if program is None else program(batch) if state is None else program(state, batch)

    def _scaled_loss(self, values: Any, batch: Any) -> tuple[Any, tuple[Any, Any]]:
        keras, model = self._keras, self._model()
        assert model is not None
        x, y, weights = keras.utils.unpack_x_y_sample_weight(batch)
        # What layers assign, such as their seeds and moving averages, stays in the scope.
        with keras.StatelessScope(values, collect_losses=True, initialize_variables=False):
            predictions = model(x, training=True) if model._call_has_training_arg else model(x)
            loss = model._compute_loss(x=x, y=y, y_pred=predictions, sample_weight=weights, training=True)
            scale = model.optimizer.scale_loss(keras.ops.ones_like(loss))
        return loss * scale, (predictions, scale)

    def _for_tensorflow(self, batch: Any) -> Any:
        tf, model = sys.modules["tensorflow"], self._model()
        assert model is not None
        variables = model.trainable_variables

        def gradients(batch: Any) -> Any:
            with tf.GradientTape() as tape:
                loss, rest = self._scaled_loss([], batch)
            return (tape.gradient(loss, [variable.value for variable in variables]), *rest)

        compiled = tf.function(tf.autograph.experimental.do_not_convert(gradients), jit_compile=model.jit_compile)
        program = compiled.get_concrete_function(batch)
        return None if _has_effects(program.graph) else program

    def _for_jax(self, state: Any, batch: Any) -> Any:
        jax, model = sys.modules["jax"], self._model()
        assert model is not None
        variables = [*model.trainable_variables, *model.non_trainable_variables]
        variables += [*model.optimizer.variables, *model.metrics_variables]

        def loss(trainable: Any, others: Any, batch: Any) -> Any:
            return self._scaled_loss(list(zip(variables, [*trainable, *others])), batch)

        def gradients(state: Any, batch: Any) -> Any:
            found, rest = jax.grad(loss, has_aux=True)(state[0], [x for part in state[1:] for x in part], batch)
            return (found, *rest)

        traced = jax.jit(gradients).trace(state, batch)
        return None if traced.jaxpr.effects else traced.lower().compile()
