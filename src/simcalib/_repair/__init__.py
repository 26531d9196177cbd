"""The solvers behind `nearest_correlation` and `Index.matrix(joint=True)`."""
