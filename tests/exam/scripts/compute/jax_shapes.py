"""Batches of many lengths make JAX compile again and again."""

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

for step in range(300):
    rows = 768 if FIXED else 740 + step // 12
    weights, state, loss = update(weights, state, np.ones((rows, 256), np.float32))
    float(loss)
