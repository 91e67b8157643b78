//! The instructions that each expression of a sweep takes, as the C emitter prints it.

use derive_more::{Add, AddAssign, Mul};
use fusewright_graph::{BinaryOp, DType, ScalarOp, UnaryOp};
use fusewright_kernel::simd::{Expr, Id, Linear, Location, Sweep, Var, Vectorised};

use crate::platform::width;

/// What a call of the C library's scalar function costs, for the few ops that have no vector form.
const LIBRARY_CALL: f64 = 40.0;

const LINE_BYTES: f64 = 64.0;

/// Addresses this far apart fall into one set of the first cache, on nearly every CPU.
pub(super) const WAY_BYTES: usize = 4096;

/// What an access costs, in plain ones, when a vector's lanes are more than the ways of their set.
const CONFLICT_MISS: f64 = 12.0;

/// Instructions by the unit that takes them.
#[derive(Clone, Copy, Debug, Default, Add, AddAssign, Mul)]
pub(super) struct Instructions {
    pub arithmetic: f64,
    /// Divisions and square roots.
    pub divisions: f64,
    pub vector_loads: f64,
    /// Broadcasts included.
    pub scalar_loads: f64,
    pub stores: f64,
}

impl Instructions {
    pub fn arithmetic(arithmetic: f64) -> Self {
        Self { arithmetic, ..Self::default() }
    }

    /// Those of one expression of a sweep, without its operands'.
    pub fn of(program: &Vectorised, sweep: &Sweep, id: Id, lanes: f64) -> Self {
        let exprs = &program.exprs;
        let lanes = if sweep.vector.is_some_and(|vector| exprs.varies(id, vector)) { lanes } else { 1.0 };
        match &exprs[id] {
            Expr::Constant(_) => Self::default(),
            Expr::Index(_) => Self::arithmetic(if lanes > 1.0 { 2.0 } else { 0.5 }),
            Expr::Read(location) | Expr::Word(location, _) => {
                let is_packed = sweep.packed.iter().any(|packed| packed.read == id);
                let widening = Self::arithmetic(conversion(location, exprs.dtype(id)));
                widening
                    + match is_packed || is_contiguous(program, sweep, location) {
                        _ if lanes == 1.0 => Self { scalar_loads: 1.0, ..Self::default() },
                        true if is_packed => Self { vector_loads: vectors(exprs.dtype(id)), ..Self::default() },
                        true => {
                            Self { vector_loads: lines(sweep, location, exprs.dtype(id), lanes), ..Self::default() }
                        }
                        false => Self {
                            scalar_loads: lanes * per_lane(program, sweep, location, exprs.dtype(id)),
                            arithmetic: 2.0 * lanes,
                            ..Self::default()
                        },
                    }
            }
            Expr::Map(op, operands) => {
                let is_literal = matches!(exprs[operands[operands.len() - 1]], Expr::Constant(_));
                Self::of_op(*op, exprs.dtype(operands[operands.len() - 1]), is_literal, lanes)
            }
            Expr::Within { bounds, .. } => {
                let across = |index: &Linear| sweep.vector.is_some_and(|it| index.coefficient(it) != 0);
                Self::arithmetic(bounds.iter().map(|(index, _)| if across(index) { 6.0 } else { 0.5 }).sum())
            }
        }
    }

    /// Those that write one value of a sweep.
    pub fn of_store(program: &Vectorised, sweep: &Sweep, lanes: f64) -> Self {
        let dtype = program.exprs.dtype(sweep.value);
        let stores = match is_contiguous(program, sweep, &sweep.into) {
            _ if sweep.vector.is_none() || sweep.folds_lanes() => 1.0,
            true if dtype.bits() >= 8 => lines(sweep, &sweep.into, dtype, lanes),
            _ => lanes * per_lane(program, sweep, &sweep.into, dtype),
        };
        Self { stores, arithmetic: conversion(&sweep.into, dtype), ..Self::default() }
    }

    /// Those of an operation whose last operand has this type, and may be a literal.
    pub fn of_op(op: ScalarOp, dtype: DType, is_literal: bool, lanes: f64) -> Self {
        use {BinaryOp as B, ScalarOp as S, UnaryOp as U};
        let (arithmetic, divisions) = match op {
            S::Bitcast(_) => (0.0, 0.0),
            S::Convert(to) if to.is_float() == dtype.is_float() && to.bits() == 32 && dtype.bits() <= 32 => (0.0, 0.0),
            S::Convert(to) if to.is_integer() && dtype.is_float() => (4.0, 0.0),
            S::Unary(U::Sqrt) => (0.0, 1.5),
            S::Unary(U::Rsqrt) => (0.0, 2.5),
            S::Unary(U::Exp) => (13.0, 0.0),
            S::Unary(U::Tanh) => (13.0, 1.0),
            S::Unary(U::Erf) => (15.0, 1.0),
            S::Unary(U::Log | U::Expm1) => (26.0, 1.0),
            S::Unary(U::Erfc | U::Log1p | U::Sin | U::Cos) => (32.0, 0.0),
            S::Unary(U::Tan | U::Cbrt) | S::Binary(B::Atan2) => (LIBRARY_CALL * lanes, 0.0),
            S::Binary(B::Pow) if is_literal => (2.0, 0.0),
            S::Binary(B::Pow) => (80.0, 0.0),
            S::Binary(B::Div) if dtype.is_float() => (0.0, 1.0),
            S::Binary(B::Div | B::Rem) if is_literal && dtype.is_integer() => (6.0, 0.0),
            S::Binary(B::Div | B::Rem) => (LIBRARY_CALL * lanes, 0.0),
            S::Binary(B::Max | B::Min) if dtype.is_float() && !is_literal => (2.0, 0.0),
            _ => (1.0, 0.0),
        };
        let result = op.result(dtype);
        // A result of under 32 bits is rounded or wrapped after each op.
        let narrowing = if result.bits() < 32 && result != DType::Bool { 2.0 } else { 0.0 };
        let width = if lanes > 1.0 { vectors(dtype).max(vectors(result)) } else { 1.0 };
        Self { arithmetic: arithmetic + narrowing, divisions, ..Self::default() } * width
    }
}

fn is_contiguous(program: &Vectorised, sweep: &Sweep, location: &Location) -> bool {
    sweep.vector.is_some_and(|vector| program.stride(location, vector) == 1)
}

/// The cache accesses of one contiguous vector. One that starts anywhere in a line often ends in the next.
fn lines(sweep: &Sweep, location: &Location, dtype: DType, lanes: f64) -> f64 {
    let (Some(minor), Some(vector)) = (location.indices().last(), sweep.vector) else { return vectors(dtype) };
    let others = minor.terms().iter().filter(|term| term.0 != Var::Dim(vector)).map(|term| term.1);
    let is_aligned = others.chain([minor.constant]).all(|step| step % lanes as i64 == 0);
    vectors(dtype) + if is_aligned { 0.0 } else { (lanes * width(dtype) / LINE_BYTES).min(1.0) }
}

/// The plain accesses that one lane of a strided access costs as much as.
fn per_lane(program: &Vectorised, sweep: &Sweep, location: &Location, dtype: DType) -> f64 {
    let stride = sweep.vector.map_or(1, |vector| program.stride(location, vector));
    let is_in_one_set = dtype.bytes(stride.unsigned_abs()).is_multiple_of(WAY_BYTES as u64);
    if is_in_one_set && matches!(location, Location::Buffer(..)) { CONFLICT_MISS } else { 1.0 }
}

/// The registers that hold one vector of a type.
fn vectors(dtype: DType) -> f64 {
    if dtype.bits() > 32 { 2.0 } else { 1.0 }
}

/// The arithmetic between an element's form in memory and its form in a register.
fn conversion(location: &Location, dtype: DType) -> f64 {
    match dtype {
        _ if dtype.bits() >= 32 || matches!(location, Location::Scratch(..)) => 0.0,
        DType::F4 | DType::F8 | DType::F8E5M2 => 8.0,
        DType::I4 | DType::U4 => 4.0,
        _ => 1.0,
    }
}
