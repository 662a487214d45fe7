"""A GradientTape loop draws a text plot of its gradients at each step."""

import sys

import keras
import tensorflow as tf

FIXED = "--fixed" in sys.argv
model = keras.Sequential(
    [keras.Input((256,)), keras.layers.Dense(512, "relu"), keras.layers.Dense(512, "relu"), keras.layers.Dense(1)]
)
optimizer = keras.optimizers.SGD(1e-4)


@tf.function
def train_step(x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(model(x, training=True) ** 2)
    grads = tape.gradient(loss, model.trainable_variables)
    optimizer.apply_gradients(zip(grads, model.trainable_variables))
    return grads[0]


def draw(values):
    return "\n".join("".join(" .:*#"[min(int(abs(value) * 100), 4)] for value in row) for row in values.tolist())


x = tf.random.normal((1024, 256))
for _ in range(150):
    gradient = train_step(x).numpy()
    if not FIXED:
        draw(gradient)
