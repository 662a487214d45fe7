"""Keras validates on far more data than it trains on, after each short epoch."""

import sys

import keras
import numpy as np

FIXED = "--fixed" in sys.argv
model = keras.Sequential(
    [keras.Input((256,)), keras.layers.Dense(512, "relu"), keras.layers.Dense(512, "relu"), keras.layers.Dense(1)]
)
model.compile("adam", "mse")
noise = np.random.default_rng(0)
x, y = noise.normal(size=(10240, 256)).astype("f"), noise.normal(size=(10240, 1)).astype("f")

held_out = np.tile(x, (3, 1)), np.tile(y, (3, 1))
model.fit(x, y, batch_size=512, epochs=14, validation_data=held_out, validation_freq=100 if FIXED else 1, verbose=0)
