"""`Index` and what it is made of."""
