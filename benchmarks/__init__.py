"""The asv suites, with their baselines and measuring protocols."""
