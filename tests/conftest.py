import os

# Tests run side by side, where threads that wait for each other would slow all of them.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["WANDB_MODE"] = "offline"
