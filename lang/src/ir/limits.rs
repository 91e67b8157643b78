//! The largest texts of IR that are read. They bound the time, memory and stack that reading takes.

/// The most tokens of one file.
pub const TOKENS: usize = 16_000_000;

/// The deepest nesting of lists and regions. A conditional's branch opens two.
pub const BRACKETS: usize = 160;
