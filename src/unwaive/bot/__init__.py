"""On the forge: comment commands, posted reviews and opened pull requests."""
