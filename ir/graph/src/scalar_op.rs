//! Operations on single elements, which graphs and kernel bodies share. Their meaning is StableHLO's.

use strum::{Display, EnumIter, EnumString, IntoStaticStr};

use crate::DType;

/// An element-wise operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ScalarOp {
    /// A function of one element, of the same type.
    Unary(UnaryOp),
    /// A function of two elements of one type, of the same type.
    Binary(BinaryOp),
    /// A comparison of two elements of one type. Only `ne` holds for a NaN.
    Compare(CompareOp),
    /// The second operand where the first is true, else the third.
    Select,
    /// The nearest float, ties to even. To an integer, a float truncates and saturates (NaN gives 0), and an
    /// integer wraps. To `bool`, whether the value is not zero.
    Convert(DType),
    /// The same bits as another type of equal width.
    Bitcast(DType),
}

/// A function of one element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Display, EnumString, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "the usual names")]
pub enum UnaryOp {
    Neg,
    Abs,
    Sign,
    /// Logical for `bool`, bitwise for integers.
    Not,
    PopCount,
    LeadingZeros,
    Floor,
    Ceil,
    /// To the nearest integer, ties to even.
    Round,
    Sqrt,
    Rsqrt,
    Cbrt,
    Exp,
    Expm1,
    Log,
    Log1p,
    Sin,
    Cos,
    Tan,
    Tanh,
    Erf,
    Erfc,
}

/// A function of two elements. Integers wrap on overflow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Display, EnumString, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "the usual names")]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    /// Integers truncate, and a zero divisor gives all ones.
    Div,
    /// Takes the dividend's sign. For integers a zero divisor gives the dividend.
    Rem,
    Pow,
    /// NaN if either operand is.
    Max,
    /// NaN if either operand is.
    Min,
    Atan2,
    And,
    Or,
    Xor,
    ShiftLeft,
    /// Shifts zeros in.
    ShiftRightLogical,
    /// Shifts the top bit in.
    ShiftRightArithmetic,
}

/// A comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Display, EnumString, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[expect(missing_docs, reason = "the usual names")]
pub enum CompareOp {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

/// An associative and commutative way to combine elements. On `bool`, `Max` is "any" and `Min` is "all".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Display, EnumString, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[expect(missing_docs, reason = "the usual names")]
pub enum Reducer {
    Sum,
    Product,
    Max,
    Min,
}

impl ScalarOp {
    /// The number of operands.
    pub fn arity(self) -> usize {
        match self {
            Self::Unary(_) | Self::Convert(_) | Self::Bitcast(_) => 1,
            Self::Binary(_) | Self::Compare(_) => 2,
            Self::Select => 3,
        }
    }

    /// The operation's name, without the type that it converts to.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unary(op) => op.into(),
            Self::Binary(op) => op.into(),
            Self::Compare(op) => op.into(),
            Self::Select => "select",
            Self::Convert(_) => "convert",
            Self::Bitcast(_) => "bitcast",
        }
    }

    /// The result's type, given the last operand's.
    pub fn result(self, operand: DType) -> DType {
        match self {
            Self::Unary(_) | Self::Binary(_) | Self::Select => operand,
            Self::Compare(_) => DType::Bool,
            Self::Convert(to) | Self::Bitcast(to) => to,
        }
    }

    /// Whether the operation is defined when its last operand has this type.
    pub fn accepts(self, dtype: DType) -> bool {
        use {BinaryOp as B, UnaryOp as U};
        match self {
            Self::Compare(_) | Self::Select | Self::Convert(_) | Self::Binary(B::Max | B::Min) => true,
            Self::Bitcast(to) => to.bits() == dtype.bits() && to != DType::Bool && dtype != DType::Bool,
            Self::Unary(U::Not) | Self::Binary(B::And | B::Or | B::Xor) => !dtype.is_float(),
            Self::Unary(U::Neg | U::Abs | U::Sign)
            | Self::Binary(B::Add | B::Sub | B::Mul | B::Div | B::Rem | B::Pow) => dtype != DType::Bool,
            Self::Unary(U::PopCount | U::LeadingZeros)
            | Self::Binary(B::ShiftLeft | B::ShiftRightLogical | B::ShiftRightArithmetic) => dtype.is_integer(),
            Self::Unary(_) | Self::Binary(B::Atan2) => dtype.is_float(),
        }
    }
}

impl BinaryOp {
    /// Whether the operands may be swapped.
    pub fn is_commutative(self) -> bool {
        matches!(self, Self::Add | Self::Mul | Self::Max | Self::Min | Self::And | Self::Or | Self::Xor)
    }
}

impl Reducer {
    /// The operation that combines two elements.
    pub fn binary(self) -> BinaryOp {
        match self {
            Self::Sum => BinaryOp::Add,
            Self::Product => BinaryOp::Mul,
            Self::Max => BinaryOp::Max,
            Self::Min => BinaryOp::Min,
        }
    }

    /// The type in which elements of `dtype` are combined.
    pub fn accumulator(self, dtype: DType) -> DType {
        match self {
            Self::Sum | Self::Product => dtype.accumulator(),
            Self::Max | Self::Min => dtype,
        }
    }
}
