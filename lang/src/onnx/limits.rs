//! The largest ONNX models that are read. They bound the importer's time, memory and stack.

use crate::Result;
use crate::diagnostic::ensure;

/// The most bytes of a file, which is Protocol Buffers' own limit.
pub const FILE_BYTES: u64 = 2 << 30;

/// The most nodes, counting those of a function at each of its calls.
pub const NODES: usize = 500_000;

/// The deepest that function calls and subgraphs nest.
pub const NESTING: usize = 48;

/// The most elements that are computed while reading, over all the values that shapes depend on.
pub const FOLDED_ELEMENTS: usize = 1 << 25;

/// The most nodes that are run to count the trips of loops. Past it a loop's count is unknown.
pub const REHEARSED_NODES: usize = crate::trips::REHEARSED_NODES;

pub(super) fn check_nodes(nodes: usize) -> Result<()> {
    ensure!(nodes <= NODES, "the model exceeds the limit of {NODES} nodes");
    Ok(())
}
