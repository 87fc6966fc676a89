"""DrQ-v2 and RAD on the DeepMind Control Suite, composed from TorchRL parts."""
