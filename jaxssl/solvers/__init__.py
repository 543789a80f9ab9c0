"""Ridge regression and its path, triplets, and the solvers over positive semidefinite matrices."""
