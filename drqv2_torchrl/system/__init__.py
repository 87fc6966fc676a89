"""What a run needs from the machine: devices, memory, processes, files and the terminal."""
