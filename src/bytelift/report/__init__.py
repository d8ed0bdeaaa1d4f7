"""Tells people what was compiled and what was not."""
