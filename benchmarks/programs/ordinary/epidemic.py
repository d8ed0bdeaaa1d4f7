"""An epidemic among agents that wander about a square."""

import enum
import math
import random
from collections import Counter
from dataclasses import dataclass


class Health(enum.Enum):
    SUSCEPTIBLE = enum.auto()
    INFECTED = enum.auto()
    RECOVERED = enum.auto()


@dataclass
class Agent:
    x: float
    y: float
    health: Health = Health.SUSCEPTIBLE
    days_ill: int = 0

    def wander(self):
        self.x = (self.x + random.gauss(0, 0.02)) % 1
        self.y = (self.y + random.gauss(0, 0.02)) % 1

    def is_near(self, other):
        return math.dist((self.x, self.y), (other.x, other.y)) < 0.05


def main(population, days):
    random.seed(0)
    agents = [Agent(random.random(), random.random()) for _ in range(population)]
    for agent in random.sample(agents, 5):
        agent.health = Health.INFECTED
    history = []
    for _ in range(days):
        for agent in agents:
            agent.wander()
            if agent.health is Health.INFECTED:
                agent.days_ill += 1
                if agent.days_ill > 8:
                    agent.health = Health.RECOVERED
                for other in agents:
                    if other.health is Health.SUSCEPTIBLE and agent.is_near(other) and random.random() < 0.4:
                        other.health = Health.INFECTED
        history.append(Counter(agent.health.name for agent in agents)["INFECTED"])
    return history


def inputs():
    return 250, 40
