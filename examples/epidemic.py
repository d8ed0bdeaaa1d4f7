"""An epidemic among people who walk about, as classes. Try `bytelift run examples/epidemic.py [DAYS]`."""

import math
import random
import sys


class Person:
    def __init__(self):
        self.x, self.y = random.random(), random.random()
        self.days_ill = 0

    def walk(self):
        angle = random.random() * 2 * math.pi
        self.x = (self.x + 0.01 * math.cos(angle)) % 1.0
        self.y = (self.y + 0.01 * math.sin(angle)) % 1.0

    def is_near(self, other):
        return (self.x - other.x) ** 2 + (self.y - other.y) ** 2 < 0.0009


class Town:
    def __init__(self, size):
        self.people = [Person() for _ in range(size)]
        for person in self.people[:10]:
            person.days_ill = 20

    def live_a_day(self):
        ill = [person for person in self.people if person.days_ill]
        for person in self.people:
            person.walk()
            if person.days_ill:
                person.days_ill -= 1
                continue
            for other in ill:
                if person.is_near(other) and random.random() < 0.06:
                    person.days_ill = 20
        return len(ill)


if __name__ == "__main__":
    random.seed(1)
    town = Town(600)
    for day in range(int(sys.argv[1]) if len(sys.argv) > 1 else 400):
        cases = town.live_a_day()
        if day % 100 == 0:
            print(f"day {day:3}: {cases} ill")
    print(f"the first person is at {town.people[0].x}, {town.people[0].y}")
