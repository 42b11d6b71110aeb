"""Outcomes in, verdict out. Pure: no clock, no disk, no processes."""
