"""A Gaussian of rows: its covariance in each form, and the gaps of rows given the rest."""
