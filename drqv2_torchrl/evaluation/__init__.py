"""Scoring a policy, in this process or in workers, with the same results."""
