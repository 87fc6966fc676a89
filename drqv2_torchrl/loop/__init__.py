"""The one training loop, for every agent."""
