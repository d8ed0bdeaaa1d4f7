"""A table of Fermi-Dirac integrals by recursive adaptive Simpson quadrature."""

import math


def simpson(a, fa, fm, b, fb):
    return (b - a) / 6 * (fa + 4 * fm + fb)


def refine(f, a, fa, fm, b, fb, tolerance):
    m = (a + b) / 2
    f_left, f_right = f((a + m) / 2), f((m + b) / 2)
    halves = simpson(a, fa, f_left, m, fm) + simpson(m, fm, f_right, b, fb)
    error = halves - simpson(a, fa, fm, b, fb)
    if abs(error) <= 15 * tolerance:
        return halves + error / 15
    left = refine(f, a, fa, f_left, m, fm, tolerance / 2)
    return left + refine(f, m, fm, f_right, b, fb, tolerance / 2)


def integrate(f, a, b, tolerance=1e-9):
    return refine(f, a, f(a), f((a + b) / 2), b, f(b), tolerance)


def fermi_dirac(order, eta):
    def integrand(x):
        return x**order / (1 + math.exp(x - eta))

    return integrate(integrand, 0.0, 60.0) / math.gamma(order + 1)


def main(orders, potentials):
    return {order: [fermi_dirac(order, eta) for eta in potentials] for order in orders}


def inputs():
    return [0.5, 1.5, 2.5], [0.5 * k for k in range(-6, 12)]
