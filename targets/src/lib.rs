//! Fusewright's cost models of GPUs, systolic arrays and dataflow NPUs.
