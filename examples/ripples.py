"""Ripples on a pond, as a script with no functions. Try `bytelift run examples/ripples.py [STEPS]`."""

import sys

import numpy as np

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 4000
x, y = np.meshgrid(np.linspace(-1, 1, 400), np.linspace(-1, 1, 400))
height = np.exp(-200 * ((x - 0.3) ** 2 + y**2))
speed = np.zeros_like(height)

for step in range(steps):
    speed[1:-1, 1:-1] += 0.2 * (
        height[:-2, 1:-1] + height[2:, 1:-1] + height[1:-1, :-2] + height[1:-1, 2:] - 4 * height[1:-1, 1:-1]
    )
    height += 0.9999 * speed
    if step % 1000 == 0:
        print(f"step {step:5}: highest wave {height.max()}")

print(f"energy {(speed**2).sum()}")
