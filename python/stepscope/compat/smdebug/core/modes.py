"""What a job is doing in a step. Each mode counts its own steps, and GLOBAL counts them all."""

from enum import Enum


class ModeKeys(Enum):
    TRAIN = 1
    EVAL = 2
    PREDICT = 3
    GLOBAL = 4
