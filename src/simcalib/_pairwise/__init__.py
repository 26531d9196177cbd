"""Similarities of all the pairs of two sets of rows."""
