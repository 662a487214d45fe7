"""The training job and its charts, for notebooks."""
