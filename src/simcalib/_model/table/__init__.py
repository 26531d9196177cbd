"""The model of a table in its own units, with a full covariance."""
