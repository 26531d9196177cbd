"""The pipeline of a query, and the loops over stored rows."""
