"""Soft discs in a box, each one an object."""

import math
import random
from dataclasses import dataclass


@dataclass
class Particle:
    x: float
    y: float
    vx: float
    vy: float
    mass: float = 1.0
    radius: float = 0.04

    @property
    def kinetic_energy(self):
        return 0.5 * self.mass * (self.vx**2 + self.vy**2)

    def push(self, fx, fy, dt):
        self.vx += fx / self.mass * dt
        self.vy += fy / self.mass * dt

    def move(self, dt):
        self.x += self.vx * dt
        self.y += self.vy * dt
        if not 0 < self.x < 1:
            self.vx = -self.vx
        if not 0 < self.y < 1:
            self.vy = -self.vy


def main(particles, dt, steps, stiffness=500.0):
    energies = []
    for _ in range(steps):
        for i, p in enumerate(particles):
            for q in particles[i + 1 :]:
                dx, dy = q.x - p.x, q.y - p.y
                distance = math.sqrt(dx * dx + dy * dy)
                overlap = p.radius + q.radius - distance
                if overlap > 0:
                    force = stiffness * overlap / distance
                    p.push(-force * dx, -force * dy, dt)
                    q.push(force * dx, force * dy, dt)
        for p in particles:
            p.move(dt)
        energies.append(sum(p.kinetic_energy for p in particles))
    return energies


def inputs():
    rng = random.Random(0)
    particles = [Particle(rng.random(), rng.random(), rng.gauss(), rng.gauss()) for _ in range(50)]
    return particles, 0.002, 300
