"""Stochastic epidemics by Gillespie's algorithm, with the parameters in a dict."""

import random


def outbreak(params, population):
    s, i, r = population - 5, 5, 0
    t, peak = 0.0, (0, 0.0)
    while i > 0 and t < params["t_max"]:
        infection = params["beta"] * s * i / population
        recovery = params["gamma"] * i
        t += random.expovariate(infection + recovery)
        if random.random() * (infection + recovery) < infection:
            s, i = s - 1, i + 1
        else:
            i, r = i - 1, r + 1
        if i > peak[0]:
            peak = (i, t)
    return {"final_size": r, "peak": peak[0], "peak_time": peak[1]}


def main(params, population, runs):
    outbreaks = [outbreak(params, population) for _ in range(runs)]
    major = [o for o in outbreaks if o["final_size"] > population // 10]
    return len(major) / runs, sum(o["peak_time"] for o in major) / len(major)


def inputs():
    return {"beta": 0.3, "gamma": 0.1, "t_max": 400.0}, 2000, 40
