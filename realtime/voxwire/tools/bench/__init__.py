"""Private. The load generator, its baselines and its report."""
