"""Names of the TensorDict entries that the parts hand to each other."""

PIXELS = "pixels"
STATE = "observation"
BOTH = "both"
"""A nested TensorDict of those two, which agents get with `obs=both`."""
OBSERVATION_KEYS = {"pixels": PIXELS, "state": STATE, "both": BOTH}

ACTION = "action"
REWARD = ("next", "reward")
DONE = ("next", "done")
TERMINATED = ("next", "terminated")
DIVERGED = ("next", "diverged")
"""The simulation blew up during this step, so its next observation means nothing."""
SUCCESS = "success"
"""Whether any frame of the episode so far has succeeded: 1, 0, or -1 if none has said."""
DISCOUNT = ("next", "discount")
"""What multiplies the next observation's value: γⁿ, or 0 after a true termination."""
