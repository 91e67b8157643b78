//! The conditions that several ops put on their operands, and the error of failing one.

use itertools::Itertools;

use crate::{DType, Reducer, ScalarOp, TensorType, limits};

/// Why an op does not accept its operands. The caller knows the place.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TypeError(String);

impl TypeError {
    pub(crate) fn new(message: String) -> Self {
        Self(message)
    }
}

macro_rules! ensure {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err($crate::TypeError::new(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;

pub(crate) fn check_limits(ty: &TensorType) -> Result<(), TypeError> {
    ensure!(ty.rank() <= limits::RANK, "a tensor of {} axes exceeds the limit of {}", ty.rank(), limits::RANK);
    // An empty axis must not hide huge ones, whose strides would overflow.
    let elements = ty.shape.iter().fold(1_usize, |product, &extent| product.saturating_mul(extent.max(1)));
    ensure!(elements <= limits::ELEMENTS, "{ty} exceeds the limit of 2^{} elements", limits::ELEMENTS.ilog2());
    Ok(())
}

pub(crate) fn check_axes(axes: &[usize], of: &TensorType) -> Result<(), TypeError> {
    for (position, axis) in axes.iter().enumerate() {
        ensure!(*axis < of.rank(), "{of} has no axis {axis}");
        ensure!(!axes[..position].contains(axis), "axis {axis} of {of} is named twice");
    }
    Ok(())
}

pub(crate) fn check_permutation(order: &[usize], of: &TensorType) -> Result<(), TypeError> {
    ensure!(order.len() == of.rank(), "{order:?} does not name every axis of {of} once");
    check_axes(order, of)
}

pub(crate) fn check_same_shape(operands: &[&TensorType]) -> Result<(), TypeError> {
    for (a, b) in operands.iter().tuple_windows() {
        ensure!(a.shape == b.shape, "the shapes of {a} and {b} differ");
    }
    Ok(())
}

pub(crate) fn check_reducer(reducer: Reducer, x: &TensorType) -> Result<(), TypeError> {
    ensure!(ScalarOp::Binary(reducer.binary()).accepts(x.dtype), "a {reducer} is not defined for {}", x.dtype);
    Ok(())
}

pub(crate) fn check_product_types(lhs: &TensorType, rhs: &TensorType, result: DType) -> Result<(), TypeError> {
    let types = [lhs.dtype, rhs.dtype, result];
    let alike = types.iter().all(|dtype| dtype.is_float()) || types.iter().all(|dtype| dtype.is_integer());
    ensure!(alike, "cannot multiply {lhs} by {rhs} into {result}: all three must be floats, or all integers");
    Ok(())
}

pub(crate) fn check_work(result: &TensorType, depth: impl IntoIterator<Item = usize>) -> Result<(), TypeError> {
    let work = depth.into_iter().fold(result.elements() as u128, |work, extent| work.saturating_mul(extent as u128));
    ensure!(work <= limits::WORK, "computing {result} exceeds the limit of 2^{} steps", limits::WORK.ilog2());
    Ok(())
}

pub(crate) fn check_step(what: &str, step: usize) -> Result<(), TypeError> {
    ensure!(step > 0, "the {what} must be at least 1");
    ensure!(step <= limits::ELEMENTS, "the {what} exceeds the limit of 2^{}", limits::ELEMENTS.ilog2());
    Ok(())
}

pub(crate) fn check_devices(devices: usize) -> Result<(), TypeError> {
    let limit = limits::DEVICES;
    ensure!((1..=limit).contains(&devices), "a program runs on 1 to {limit} devices, not {devices}");
    Ok(())
}
