"""Reruns the experiments of both papers: `python -m benchmarks.papers --help`."""
