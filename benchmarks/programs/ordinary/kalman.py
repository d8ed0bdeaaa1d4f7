"""A Kalman filter that tracks position and velocity in the plane."""

import numpy as np


class KalmanFilter:
    def __init__(self, dt):
        self.F = np.eye(4) + dt * np.eye(4, k=2)
        self.H = np.eye(2, 4)
        self.Q = 0.01 * np.eye(4)
        self.R = 0.25 * np.eye(2)
        self.x = np.zeros(4)
        self.P = np.eye(4)

    def predict(self):
        self.x = self.F @ self.x
        self.P = self.F @ self.P @ self.F.T + self.Q

    def update(self, z):
        residual = z - self.H @ self.x
        S = self.H @ self.P @ self.H.T + self.R
        K = self.P @ self.H.T @ np.linalg.inv(S)
        self.x = self.x + K @ residual
        self.P = (np.eye(4) - K @ self.H) @ self.P


def main(tracker, measurements):
    track = np.zeros((len(measurements), 4))
    for k, z in enumerate(measurements):
        tracker.predict()
        if not np.isnan(z[0]):
            tracker.update(z)
        track[k] = tracker.x
    return track


def inputs():
    measurements = np.random.default_rng(0).normal(0.1, 0.5, (3000, 2)).cumsum(axis=0)
    measurements[::37] = np.nan
    return KalmanFilter(0.1), measurements
