"""What runs when a jitted function is called: ports, their regions, and when to compile."""
