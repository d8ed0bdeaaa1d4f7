"""Registers all the rules for PyTorch."""
