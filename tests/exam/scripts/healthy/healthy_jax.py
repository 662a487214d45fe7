"""JAX running ahead of its work."""

import jax
import jax.numpy as jnp
import numpy as np
import optax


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

data = np.random.default_rng(0).normal(size=(8, 768, 256)).astype(np.float32)
for step in range(300):
    weights, state, loss = update(weights, state, data[step % 8])
    if step % 50 == 49:
        print(float(loss))
