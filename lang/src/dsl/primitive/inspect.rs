//! Primitives that give compile-time values and add no node.

use fusewright_graph::DType;

use super::Call;
use crate::Result;
use crate::diagnostic::{bail, ensure};
use crate::dsl::operator::overflow;
use crate::dsl::value::{Value, check_list_size};

pub fn shape(call: &mut Call) -> Result<Value> {
    Value::list(call.builder.shape(call.tensor("x")?).iter().map(|&extent| Value::Integer(extent as i64)).collect())
}

pub fn len(call: &mut Call) -> Result<Value> {
    let x = call.value("x");
    let length = x.tensor().map_or(x.items().map(<[Value]>::len), |x| call.builder.ty(x).shape.first().copied());
    Ok(Value::Integer(length.ok_or_else(|| call.invalid("x", "a list or a tensor with an axis"))? as i64))
}

pub fn range(call: &mut Call) -> Result<Value> {
    let (first, step) = (i128::from(call.integer("start")?), i128::from(call.integer("step")?));
    let (start, stop) = if call.is_given("stop") { (first, call.integer("stop")?.into()) } else { (0, first) };
    ensure!(step != 0, "`step` must not be 0");
    let count = ((stop - start + step - step.signum()) / step).max(0);
    check_list_size(count.try_into().unwrap_or(usize::MAX))?;
    Value::list((0..count).map(|index| Value::Integer((start + index * step) as i64)).collect())
}

pub fn int(call: &mut Call) -> Result<Value> {
    match *call.value("x") {
        Value::Integer(value) => Ok(Value::Integer(value)),
        Value::Bool(value) => Ok(Value::Integer(value.into())),
        Value::Float(value) if value.abs() < i64::MAX as f64 => Ok(Value::Integer(value as i64)),
        Value::Float(_) => Err(overflow()),
        _ => Err(call.invalid("x", "a compile-time number").help("a tensor converts with `as i32`")),
    }
}

/// The least and greatest finite values of a type that is quantised to.
pub fn bounds(call: &mut Call) -> Result<Value> {
    let dtype = call.dtype("dtype")?;
    let (least, greatest) = match dtype {
        DType::F4 => (-6, 6),
        DType::F8 => (-448, 448),
        DType::F8E5M2 => (-57344, 57344),
        _ if dtype.is_signed() && dtype.bits() <= 32 => (-1 << (dtype.bits() - 1), (1 << (dtype.bits() - 1)) - 1),
        _ if dtype.is_unsigned() && dtype.bits() <= 32 => (0, (1 << dtype.bits()) - 1),
        _ => bail!("cannot quantise to {dtype}"; help: "use an integer type of up to 32 bits, or a float of up to 8"),
    };
    Value::list(vec![Value::Integer(least), Value::Integer(greatest)])
}
