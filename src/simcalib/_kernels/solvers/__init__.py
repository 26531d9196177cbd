"""The solvers of the projection and of the repair of a matrix."""
