"""Random-walk Metropolis sampling of a normal model's mean and spread."""

import math

import numpy as np


def log_posterior(mu, sigma, data):
    if sigma <= 0:
        return -math.inf
    squares = sum((x - mu) ** 2 for x in data)
    return -len(data) * math.log(sigma) - squares / (2 * sigma**2) - mu**2 / 200


def main(data, n_samples, rng, step=0.3):
    mu, sigma = 0.0, 1.0
    current = log_posterior(mu, sigma, data)
    chain, accepted = [], 0
    for _ in range(n_samples):
        new_mu = mu + rng.normal(0, step)
        new_sigma = sigma + rng.normal(0, step)
        proposed = log_posterior(new_mu, new_sigma, data)
        if math.log(rng.random()) < proposed - current:
            mu, sigma, current = new_mu, new_sigma, proposed
            accepted += 1
        chain.append((mu, sigma))
    return np.array(chain), accepted / n_samples


def inputs():
    rng = np.random.default_rng(0)
    return rng.normal(3, 2, 40).tolist(), 12_000, rng
