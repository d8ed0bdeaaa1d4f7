"""Reductions and scans, in NumPy's order: pairwise along the fastest axis, and in sequence along the others."""
