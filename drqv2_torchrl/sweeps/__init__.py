"""`run.py -m`: many runs through Hydra's launchers, each trained in a process of its own."""
