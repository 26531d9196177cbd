"""Predictive mean matching: a gap copies the entry of a donor whose prediction is like its own."""
