"""What PyTorch's operations mean. Importing `rules` registers them, and imports PyTorch."""
