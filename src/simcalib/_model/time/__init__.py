"""The model of rows in time."""
