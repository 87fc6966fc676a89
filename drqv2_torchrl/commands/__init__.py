"""From settings to objects: one module per `mode`."""
