"""Train, evaluate or export: `python run.py env=quadruped_run`. See docs/configuration.md."""

from drqv2_torchrl.cli import main

if __name__ == "__main__":
    main()
