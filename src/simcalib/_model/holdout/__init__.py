"""The entries that a fit hides from itself, and what it chooses on them."""
