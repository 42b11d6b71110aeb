"""What happened when tests ran, and the files that tell of it."""
