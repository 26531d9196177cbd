"""The model of a table with too many columns for a full covariance."""
