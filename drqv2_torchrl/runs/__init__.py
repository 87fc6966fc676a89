"""What a run keeps on disk: its folder, logs and checkpoints."""
