//! What a [`Builder`](super::Builder) passes to a function.

use fusewright_graph::DType;
use fusewright_lang::dsl;
use itertools::Itertools;

use super::{Identity, Value};
use crate::Diagnostic;

/// A [`Value`], a number, a boolean, a string, an element type, `None`, or a list of these. Make one with `into`.
///
/// As in the language, a number takes the type of the tensor beside it.
#[derive(Clone, Debug)]
pub struct Argument {
    pub(super) keyword: Option<String>,
    /// A conversion cannot fail, so a fault waits here for the call.
    value: Result<dsl::Value, Diagnostic>,
    /// The builders of the tensors inside it.
    builders: Vec<Identity>,
}

impl Argument {
    /// The argument for the parameter of this name.
    pub fn keyword(name: &str, value: impl Into<Self>) -> Self {
        Self { keyword: Some(name.to_owned()), ..value.into() }
    }

    pub(super) fn value_in(&self, builder: Identity) -> Result<dsl::Value, Diagnostic> {
        if self.builders.iter().all(|&own| own == builder) { self.value.clone() } else { Err(foreign()) }
    }

    fn literal(value: Result<dsl::Value, Diagnostic>) -> Self {
        Self { keyword: None, value, builders: Vec::new() }
    }
}

pub(super) fn foreign() -> Diagnostic {
    Diagnostic::new("the value belongs to another builder").help("declare an input for it in this one")
}

impl From<Value> for Argument {
    fn from(Value { builder, id }: Value) -> Self {
        Self { keyword: None, value: Ok(dsl::Value::Tensor(id)), builders: vec![builder] }
    }
}

macro_rules! literals {
    ($($ty:ty => $variant:ident),+) => {$(
        impl From<$ty> for Argument {
            fn from(value: $ty) -> Self {
                Self::literal(Ok(dsl::Value::$variant(value.into())))
            }
        }
    )+};
}

literals!(bool => Bool, i32 => Integer, i64 => Integer, f32 => Float, f64 => Float, &str => String, DType => DType);

impl From<usize> for Argument {
    fn from(value: usize) -> Self {
        let too_large = |_| Diagnostic::new(format!("{value} exceeds the limit of 64 bits with a sign"));
        Self::literal(value.try_into().map(dsl::Value::Integer).map_err(too_large))
    }
}

impl<T: Into<Self>> From<Option<T>> for Argument {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::literal(Ok(dsl::Value::None)), Into::into)
    }
}

impl<T: Into<Self>> FromIterator<T> for Argument {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let items: Vec<Self> = items.into_iter().map_into().collect();
        let builders = items.iter().flat_map(|item| item.builders.iter().copied()).dedup().collect();
        let value = |item: Self| match item.keyword {
            Some(keyword) => Err(Diagnostic::new(format!("the keyword `{keyword}` is inside a list"))),
            None => item.value,
        };
        Self { keyword: None, value: items.into_iter().map(value).try_collect().and_then(dsl::Value::list), builders }
    }
}

impl<T: Into<Self>> From<Vec<T>> for Argument {
    fn from(items: Vec<T>) -> Self {
        items.into_iter().collect()
    }
}

impl<T: Into<Self>, const N: usize> From<[T; N]> for Argument {
    fn from(items: [T; N]) -> Self {
        items.into_iter().collect()
    }
}

impl<T: Into<Self> + Clone> From<&[T]> for Argument {
    fn from(items: &[T]) -> Self {
        items.iter().cloned().collect()
    }
}
