//! The sorts of a rule's variables, which the language declares and the passes match.

/// What a variable of a rule stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    /// A tensor.
    Tensor,
    /// An axis, counted from the first.
    Axis,
    /// A list of distinct axes, such as a permutation.
    Axes,
    /// A whole number, such as a stride or the start of a slice.
    Integer,
    /// A list of extents.
    Shape,
    /// An element-wise function of this many tensors.
    Function(usize),
}
