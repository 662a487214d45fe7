"""Python stacks: their sampling, their dump in a stall, and which lines feed the model."""
