"""Compiles `torch.fx` graphs. It is imported when the first of them runs."""
