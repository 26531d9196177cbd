"""The model of complete rows of which only the directions count."""
