"""Compiles a program that has no decorator: `bytelift run` and the `%%bytelift` cell magic."""
