//! Fusewright's fused kernels: bodies, plans, loop nests, their count and their executor.
