"""Logistic regression by stochastic gradient descent, logging as it goes."""

import logging
import math

import numpy as np

logger = logging.getLogger(__name__)


def sigmoid(z):
    return 1 / (1 + math.exp(-z))


def main(X, y, epochs, rate=0.05):
    weights, bias = np.zeros(X.shape[1]), 0.0
    history = {"loss": [], "accuracy": []}
    for epoch in range(epochs):
        loss, correct = 0.0, 0
        for i in range(len(X)):
            p = sigmoid(np.dot(weights, X[i]) + bias)
            error = p - y[i]
            weights -= rate * error * X[i]
            bias -= rate * error
            loss -= math.log(max(p if y[i] else 1 - p, 1e-12))
            correct += (p > 0.5) == y[i]
            if i % 250 == 0:
                logger.debug("epoch %d, sample %d, error %.3f", epoch, i, error)
        history["loss"].append(loss / len(X))
        history["accuracy"].append(correct / len(X))
        print(f"epoch {epoch:3d}  loss {loss / len(X):.4f}  accuracy {correct / len(X):.1%}")
    return weights, bias, history


def inputs():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 8))
    return X, (X @ rng.normal(size=8) + rng.normal(size=1000) > 0).astype(int), 15
