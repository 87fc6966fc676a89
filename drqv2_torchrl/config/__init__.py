"""Typed settings and how they are composed. Only checking an agent's own keys imports torch."""
