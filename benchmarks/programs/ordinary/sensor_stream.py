"""Finds anomalies in a stream of readings, some of them unreadable, through a chain of generators."""

import math
import random


class RunningStats:
    __slots__ = ("count", "mean", "squares")

    def __init__(self):
        self.count, self.mean, self.squares = 0, 0.0, 0.0

    def add(self, x):
        self.count += 1
        delta = x - self.mean
        self.mean += delta / self.count
        self.squares += delta * (x - self.mean)

    def z_score(self, x):
        try:
            return (x - self.mean) / math.sqrt(self.squares / (self.count - 1))
        except ZeroDivisionError:
            return 0.0


def readings(fields):
    for field in fields:
        try:
            yield float(field)
        except ValueError:
            continue


def smoothed(values, alpha):
    level = None
    for value in values:
        level = value if level is None else alpha * value + (1 - alpha) * level
        yield level


def main(fields, threshold):
    stats, anomalies = RunningStats(), []
    for index, value in enumerate(smoothed(readings(fields), alpha=0.3)):
        stats.add(value)
        if abs(stats.z_score(value)) > threshold:
            anomalies.append((index, value))
    return stats, anomalies


def inputs():
    rng = random.Random(0)
    return ["n/a" if rng.random() < 0.002 else f"{rng.gauss(20, 2):.2f}" for _ in range(80_000)], 3.0
