"""Each method and part in plain float32 PyTorch, from its description, sharing no package code."""
