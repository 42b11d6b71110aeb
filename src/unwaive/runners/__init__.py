"""Where a command runs: on this machine, or on Slurm. Nothing here knows of pytest."""
