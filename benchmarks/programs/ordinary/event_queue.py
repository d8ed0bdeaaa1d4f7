"""The waiting time at a single server, by discrete events on a heap."""

import heapq
import math
import random
from collections import deque
from dataclasses import dataclass, field


@dataclass(order=True)
class Event:
    time: float
    kind: str = field(compare=False)


def main(customers, rng):
    events, line, waits, is_busy = [Event(0.0, "arrival")], deque(), [], False
    while len(waits) < customers:
        event = heapq.heappop(events)
        match event.kind:
            case "arrival":
                heapq.heappush(events, Event(event.time + rng.expovariate(1.0), "arrival"))
                line.append(event.time)
            case "departure":
                is_busy = False
        if line and not is_busy:
            waits.append(event.time - line.popleft())
            heapq.heappush(events, Event(event.time + rng.expovariate(1.2), "departure"))
            is_busy = True
    return math.fsum(waits) / customers


def inputs():
    return 20_000, random.Random(0)
