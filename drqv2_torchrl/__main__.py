from drqv2_torchrl.cli import main

if __name__ == "__main__":
    main()
