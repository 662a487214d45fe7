"""PyTorch, and the libraries that train with it."""
