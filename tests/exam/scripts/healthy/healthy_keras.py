"""Keras with a validation split."""

import keras
import numpy as np

model = keras.Sequential(
    [keras.Input((256,)), keras.layers.Dense(512, "relu"), keras.layers.Dense(512, "relu"), keras.layers.Dense(1)]
)
model.compile("adam", "mse")
noise = np.random.default_rng(0)
x, y = noise.normal(size=(10240, 256)).astype("f"), noise.normal(size=(10240, 1)).astype("f")
model.fit(np.tile(x, (4, 1)), np.tile(y, (4, 1)), batch_size=512, epochs=5, validation_split=0.1, verbose=0)
