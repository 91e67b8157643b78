//! Fusewright's front ends: text formats to and from the IR.
