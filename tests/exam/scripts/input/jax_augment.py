"""A JAX loop jitters each row of a batch in Python."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax

FIXED = "--fixed" in sys.argv


def predict(weights, x):
    for w in weights[:-1]:
        x = jax.nn.relu(x @ w)
    return x @ weights[-1]


optimizer = optax.adam(1e-3)


@jax.jit
def update(weights, state, x):
    loss, grads = jax.value_and_grad(lambda w: jnp.mean(predict(w, x) ** 2))(weights)
    changes, state = optimizer.update(grads, state)
    return optax.apply_updates(weights, changes), state, loss


weights = [jnp.full(shape, 0.01) for shape in [(256, 512), (512, 512), (512, 1)]]
state = optimizer.init(weights)

DATA = np.random.default_rng(0).normal(size=(768, 256)).astype(np.float32)


def jitter(rows):
    return np.stack(
        [np.roll(row, i % 7) * np.random.uniform(0.9, 1.1, 256).astype(np.float32) for i, row in enumerate(rows)]
    )


ready = jitter(DATA)
for _ in range(220):
    batch = ready if FIXED else jitter(DATA)
    weights, state, loss = update(weights, state, batch)
    float(loss)
