//! The largest StableHLO programs that are read. They bound the time, memory and stack that reading takes.

/// The most tokens of one file. A constant is one token, however large.
pub const TOKENS: usize = 16_000_000;

/// The deepest nesting of brackets. A region in the generic form opens two.
pub const BRACKETS: usize = 160;

/// The deepest nesting of calls and regions together.
pub const NESTING: usize = 64;

/// The most operations once calls are inlined.
pub const OPERATIONS: usize = 500_000;

/// The most bytes of operations read once calls are inlined, the elements of constants left out.
pub const INLINED_BYTES: usize = 256 << 20;

/// The most elements under the window of a `select_and_scatter`.
pub const SELECTION_WINDOW: usize = 1024;
