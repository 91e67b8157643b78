//! The statements of a kernel, and the shapes of its blocks.
//!
//! Invariant: a block has the dimensions that its axes meet, in the launch's order. So aligning two blocks only ever
//! adds axes of extent 1.

use fusewright_kernel::{AxisSet, Dimension};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::loops::Position;
use crate::triton::syntax::{Lines, tuple};

/// A value of the kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Block {
    /// An expression. Once [bound](Code::bind) it is a variable or a number.
    pub text: String,
    pub axes: AxisSet,
    /// The conditions outside which it is known to be zero.
    pub zero_outside: Vec<Self>,
}

/// A tile of the nest, and where a window has put its derived axes.
type Key = (usize, Vec<Position>);

pub(super) struct Code<'a> {
    dimensions: &'a [Dimension],
    lines: Lines,
    /// What each open scope has computed.
    scopes: Vec<Scope>,
    /// By stem, the number of variables.
    counts: FxHashMap<String, usize>,
}

#[derive(Default)]
struct Scope {
    variables: FxHashMap<String, String>,
    tiles: FxHashMap<Key, Block>,
}

impl Block {
    pub fn new(text: String, axes: AxisSet) -> Self {
        Self { text, axes, zero_outside: Vec::new() }
    }

    pub fn scalar(text: String) -> Self {
        Self::new(text, AxisSet::EMPTY)
    }

    /// Another value of the same shape.
    pub fn with(&self, text: String) -> Self {
        Self::new(text, self.axes)
    }
}

impl<'a> Code<'a> {
    pub fn new(dimensions: &'a [Dimension]) -> Self {
        Self { dimensions, lines: Lines::default(), scopes: Vec::new(), counts: FxHashMap::default() }
    }

    pub fn into_text(self) -> String {
        self.lines.into_text()
    }

    pub fn push(&mut self, line: String) {
        self.lines.push(line);
    }

    pub fn open(&mut self, line: String) {
        self.lines.open(line);
        self.scopes.push(Scope::default());
    }

    pub fn close(&mut self) {
        self.lines.close();
        self.scopes.pop();
    }

    /// A name that the kernel has not used. Triton takes a reused one for a value that a loop carries.
    pub fn fresh(&mut self, stem: &str) -> String {
        let count = self.counts.entry(stem.to_owned()).or_default();
        *count += 1;
        match (*count - 1, stem.ends_with(|last: char| last.is_ascii_digit())) {
            (0, true) => stem.to_owned(),
            (number, true) => format!("{stem}_{number}"),
            (number, false) => format!("{stem}{number}"),
        }
    }

    /// A new variable, which may be assigned again.
    pub fn assign(&mut self, stem: &str, block: Block) -> Block {
        let name = self.fresh(stem);
        self.lines.push(format!("{name} = {}", block.text));
        Block { text: name, ..block }
    }

    /// The variable that holds this expression.
    pub fn bind(&mut self, stem: &str, block: Block) -> Block {
        if block.text.chars().all(|character| character.is_ascii_alphanumeric() || character == '_') {
            return block;
        }
        if let Some(name) = self.scopes.iter().find_map(|scope| scope.variables.get(&block.text)) {
            return Block { text: name.clone(), ..block };
        }
        let bound = self.assign(stem, block.clone());
        self.innermost().variables.insert(block.text, bound.text.clone());
        bound
    }

    /// Binds an element-wise expression of some blocks.
    pub fn combine(&mut self, stem: &str, operands: &[&Block], expression: impl FnOnce(&[String]) -> String) -> Block {
        self.bind(stem, self.combined(operands, expression))
    }

    /// An element-wise expression of some blocks, unbound.
    pub fn combined(&self, operands: &[&Block], expression: impl FnOnce(&[String]) -> String) -> Block {
        let axes = operands.iter().map(|operand| operand.axes).collect();
        let aligned = operands.iter().map(|operand| self.aligned(operand, axes)).collect_vec();
        Block::new(expression(&aligned), axes)
    }

    /// Binds a comparison. Triton's interpreter gives one of scalars its operands' type, until it meets a `bool`.
    pub fn test(&mut self, stem: &str, comparison: Block) -> Block {
        let text =
            if self.rank(comparison.axes) == 0 { format!("True & ({})", comparison.text) } else { comparison.text };
        self.bind(stem, Block { text, ..comparison })
    }

    /// Where all the conditions hold, unless there is none.
    pub fn all(&mut self, conditions: &[Block]) -> Option<Block> {
        let conditions = conditions.iter().unique().collect_vec();
        (!conditions.is_empty()).then(|| self.combine("m", &conditions, |x| x.join(" & ")))
    }

    pub fn recall(&self, key: &Key) -> Option<Block> {
        self.scopes.iter().find_map(|scope| scope.tiles.get(key)).cloned()
    }

    pub fn remember(&mut self, key: Key, block: Block) {
        self.innermost().tiles.insert(key, block);
    }

    /// The dimensions of a block over these axes.
    pub fn dimensions(&self, axes: AxisSet) -> Vec<Dimension> {
        self.dimensions.iter().copied().filter(|dimension| dimension.axes.meets(axes)).collect()
    }

    pub fn rank(&self, axes: AxisSet) -> usize {
        self.dimensions(axes).len()
    }

    pub fn shape(&self, axes: AxisSet) -> String {
        tuple(self.dimensions(axes).iter().map(|dimension| dimension.size))
    }

    /// A bound block as an operand beside one over `axes`, which include its own.
    pub fn aligned(&self, block: &Block, axes: AxisSet) -> String {
        if [0, self.rank(axes)].contains(&self.rank(block.axes)) {
            return block.text.clone();
        }
        let subscripts =
            self.dimensions(axes).into_iter().map(|it| if it.axes.meets(block.axes) { ":" } else { "None" });
        let text = format!("{}[{}]", block.text, subscripts.format(", "));
        self.scopes.iter().find_map(|scope| scope.variables.get(&text)).cloned().unwrap_or(text)
    }

    /// A bound block, repeated along whichever of `axes` it lacks.
    pub fn broadcast(&mut self, block: Block, axes: AxisSet) -> Block {
        let axes = axes | block.axes;
        if self.rank(axes) == self.rank(block.axes) {
            return block;
        }
        let text = format!("tl.broadcast_to({}, {})", self.aligned(&block, axes), self.shape(axes));
        self.bind("v", Block { text, axes, ..block })
    }

    fn innermost(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("the function's own scope is never closed")
    }
}
