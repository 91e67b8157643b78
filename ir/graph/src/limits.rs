//! The largest programs that the IR holds. They keep every size, offset and count inside 64 bits.

/// The most axes of one tensor.
pub const RANK: usize = 16;

/// The most elements of one tensor, and so the largest extent, stride or padding.
/// The attention scores of 128 heads over a million tokens have 2^47.
pub const ELEMENTS: usize = 1 << 48;

/// The most multiply-accumulates or window positions of one op.
pub const WORK: u128 = 1 << 58;

/// The most nodes of one graph, with those of a region at each of its uses.
pub const NODES: usize = 2_000_000;

/// The deepest that regions nest. Only they, and no path through the nodes, deepen the recursion over a graph.
pub const NESTING: usize = 64;

/// The most devices that run one program.
pub const DEVICES: usize = 1 << 16;

/// The most devices that the interpreter runs. Each takes a thread.
pub const INTERPRETED_DEVICES: usize = 4096;

/// The most elements that the interpreter holds at once, over all devices. It computes in 8 bytes for each.
pub const INTERPRETED_ELEMENTS: usize = 1 << 30;

/// The most trips that the interpreter makes in one run, over all loops.
pub const INTERPRETED_TRIPS: u64 = 1_000_000;
