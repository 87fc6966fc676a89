"""Typed settings and how they are composed. Imports neither torch nor MuJoCo."""
