"""A tiny numeric library with two back ends, which round as single and as double precision do."""

import os
import struct

BACKEND = os.environ.get("STATS_BACKEND", "double")


def rounded(value):
    return struct.unpack("f", struct.pack("f", value))[0] if BACKEND == "single" else float(value)


def total(values):
    result = 0.0
    for value in values:
        result = rounded(result + value)
    return result


def mean(values):
    return rounded(total(values) / len(values)) if values else None


def variance(values):
    return mean([rounded(value * value) for value in values]) - rounded(mean(values) ** 2)


def median(values):
    return sorted(values)[len(values) // 2]


def mode(values):
    return max(set(values), key=values.count)


def square_root(value):
    guess = 1.0
    while abs(guess * guess - value) > 1e-3:
        guess = (guess + value / guess) / 2 if guess else 1.0
    return guess
