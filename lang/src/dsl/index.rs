//! Subscripts, on lists as in Python and on tensors as in PyTorch.

use fusewright_graph::{Dims, Id, SliceRange};

use super::syntax::ast::Subscript;
use super::value::Value;
use crate::build::{Builder, index_dtype, position};
use crate::diagnostic::{bail, ensure};
use crate::{Diagnostic, Result};

pub fn index(builder: &mut Builder, base: &Value, subscripts: &[Subscript<Value>]) -> Result<Value> {
    match (base, subscripts) {
        (&Value::Tensor(x), _) => index_tensor(builder, x, subscripts).map(Value::Tensor),
        (Value::List(_), [Subscript::Item(Value::Integer(index))]) => {
            let items = base.spread();
            let outside = || Diagnostic::new(format!("a list of {} has no item {index}", items.len()));
            Ok(items[position(*index, items.len()).ok_or_else(outside)?].clone())
        }
        (Value::List(_), [Subscript::Slice(bounds)]) => {
            let (range, is_reversed) = slice_range(builder, bounds, base.spread().len())?;
            let items = base.spread()[range.start..range.end].iter().step_by(range.step).cloned();
            Value::list(if is_reversed { items.rev().collect() } else { items.collect() })
        }
        (Value::List(_), _) => bail!("a list takes one subscript: an integer or a slice"),
        _ => bail!("cannot index {}", builder.describe(base)),
    }
}

/// What subscripts do to a tensor, in this order.
#[derive(Default)]
struct Selection {
    ranges: Vec<SliceRange>,
    reversed: Dims,
    /// Without the axes that integers pick from, and with those that `None` adds.
    shape: Dims,
    gathered: Dims,
    indices: Vec<Id>,
}

impl Selection {
    fn keep(&mut self, range: SliceRange) {
        self.ranges.push(range);
        self.shape.push(range.extent());
    }
}

fn index_tensor(builder: &mut Builder, x: Id, subscripts: &[Subscript<Value>]) -> Result<Id> {
    let ty = builder.ty(x).clone();
    let ellipses = subscripts.iter().filter(|subscript| matches!(subscript, Subscript::Ellipsis)).count();
    let added = subscripts.iter().filter(|subscript| matches!(subscript, Subscript::Item(Value::None))).count();
    let indexed = subscripts.len() - ellipses - added;
    ensure!(ellipses <= 1, "subscripts may hold only one `...`");
    ensure!(indexed <= ty.rank(), "{ty} has too few axes for {indexed} subscripts");

    let mut selection = Selection::default();
    for subscript in subscripts.iter().chain((ellipses == 0).then_some(&Subscript::Ellipsis)) {
        let axis = selection.ranges.len();
        let resolve = |index: i64| {
            let outside = || Diagnostic::new(format!("{index} is outside axis {axis} of {ty}"));
            position(index, ty.shape[axis]).ok_or_else(outside)
        };
        match subscript {
            Subscript::Ellipsis => {
                let skipped = &ty.shape[axis..axis + ty.rank() - indexed];
                skipped.iter().for_each(|&extent| selection.keep(SliceRange::whole(extent)));
            }
            Subscript::Slice(bounds) => {
                let (range, is_reversed) = slice_range(builder, bounds, ty.shape[axis])?;
                selection.keep(range);
                selection.reversed.extend(is_reversed.then_some(axis));
            }
            Subscript::Item(Value::None) => selection.shape.push(1),
            Subscript::Item(Value::Integer(index)) => {
                let start = resolve(*index)?;
                selection.ranges.push(SliceRange { start, end: start + 1, step: 1 });
            }
            Subscript::Item(indices) => {
                selection.indices.push(index_operand(builder, indices, ty.shape[axis], resolve)?);
                selection.gathered.push(selection.shape.len());
                selection.keep(SliceRange::whole(ty.shape[axis]));
            }
        }
    }
    let x = builder.slice(x, selection.ranges)?;
    let x = builder.reverse(x, &selection.reversed)?;
    let x = builder.reshape(x, &selection.shape)?;
    if selection.indices.is_empty() { Ok(x) } else { builder.take(x, &selection.gathered, &selection.indices) }
}

/// A tensor or a list of integers, as positions from the start of an axis.
fn index_operand(
    builder: &mut Builder,
    indices: &Value,
    extent: usize,
    resolve: impl Fn(i64) -> Result<usize>,
) -> Result<Id> {
    if let Some(indices) = indices.tensor() {
        return builder.wrap_indices(indices, extent);
    }
    let resolve = |index: &Value| match *index {
        Value::Integer(index) => Ok(Value::Integer(resolve(index)? as i64)),
        _ => bail!("indices must be integers, not {}", builder.describe(index)),
    };
    let positions = Value::list(indices.spread().iter().map(resolve).collect::<Result<_>>()?)?;
    builder.tensor_or_literal(&positions, index_dtype(extent))
}

/// The positions that `start:end:step` selects, in rising order, and whether it visits them in falling order.
fn slice_range(builder: &Builder, bounds: &[Option<Value>; 3], extent: usize) -> Result<(SliceRange, bool)> {
    let bound = |which: usize| match &bounds[which] {
        None | Some(Value::None) => Ok(None),
        Some(Value::Integer(bound)) => Ok(Some(i128::from(*bound))),
        Some(other) => bail!(
            "a slice's bounds must be compile-time integers, not {}", builder.describe(other);
            help: "`dynamic_slice` takes a start that is known only at run time"
        ),
    };
    let (extent, step) = (extent as i128, bound(2)?.unwrap_or(1));
    ensure!(step != 0, "a slice's step must not be 0");
    let (first, past) = if step > 0 { (0, extent) } else { (extent - 1, -1) };
    let clamp = |bound: i128| (if bound < 0 { bound + extent } else { bound }).clamp(first.min(past), first.max(past));
    let (start, end) = (bound(0)?.map_or(first, clamp), bound(1)?.map_or(past, clamp));
    let count = ((end - start) * step.signum() + step.abs() - 1) / step.abs();
    if count <= 0 {
        return Ok((SliceRange::whole(0), false));
    }
    let last = start + (count - 1) * step;
    let (start, end) = (start.min(last) as usize, start.max(last) as usize + 1);
    Ok((SliceRange { start, end, step: if count == 1 { 1 } else { step.unsigned_abs() as usize } }, step < 0))
}
