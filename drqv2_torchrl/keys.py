"""Names of the TensorDict entries that the parts hand to each other."""

PIXELS = "pixels"
STATE = "observation"
OBSERVATION_KEYS = {"pixels": PIXELS, "state": STATE}

ACTION = "action"
REWARD = ("next", "reward")
DONE = ("next", "done")
TERMINATED = ("next", "terminated")
DIVERGED = ("next", "diverged")
"""The simulation blew up during this step, so its next observation means nothing."""
DISCOUNT = ("next", "discount")
"""What multiplies the next observation's value: γⁿ, or 0 after a true termination."""
