"""The solvers of the projection: their settings, their choice, and the eigenbases."""
