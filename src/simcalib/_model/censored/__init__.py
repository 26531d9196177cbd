"""The model of gaps that lie below a detection limit."""
