"""Reductions and scans in NumPy's order: pairwise along the fastest axis, in sequence along the others."""
