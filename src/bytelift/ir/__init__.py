"""Typed SSA with block parameters: the form in which regions, kernels and routines are compiled."""
