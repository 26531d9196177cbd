"""Compiled kernels. Each checks the type, layout and shape of the arrays that it is given."""
