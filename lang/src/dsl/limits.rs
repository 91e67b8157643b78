//! The largest programs that the language accepts. They bound the time, memory and stack that lowering takes.

/// The most bytes of one file.
pub const FILE_BYTES: usize = 4 << 20;

/// The most files of one program.
pub const FILES: usize = 256;

/// The most bytes of one name, number or string.
pub const TOKEN_BYTES: usize = 256;

/// The deepest nesting of brackets, of operators, and of lists.
pub const NESTING: usize = 100;

/// The most calls under way at once.
pub const CALL_DEPTH: usize = 64;

/// The most expressions and blocks under way at once, over all those calls.
pub const TOTAL_NESTING: usize = 256;

/// The most items of a list, those of the lists inside it included.
pub const LIST_ITEMS: usize = 65_536;

/// The most iterations of one loop.
pub const ITERATIONS: usize = 1_000_000;

/// The most operations once loops are unrolled and calls inlined.
pub const OPERATIONS: usize = 500_000;

/// The most steps of compile-time work. An expression is one step, and calls, iterations and long lists are several.
pub const STEPS: usize = 10_000_000;

/// The most rules of one file.
pub const RULES: usize = 1_000;

/// The most names of extents in the types of one rule.
pub const NAMED_EXTENTS: usize = 64;

/// The most [steps](STEPS) that one side of a rule takes. It is lowered many times.
pub const RULE_STEPS: usize = 20_000;
