"""Draws for multiple imputation: a gap gets the entry of a row with a like prediction."""
