//! MLIR's spelling of types, literals and strings.

use std::fmt::Display;

use fusewright_graph::{DType, Scalar, Tensor, TensorType};
use itertools::Itertools;

/// A longer constant is printed as its bytes.
const MOST_LISTED: usize = 64;

pub fn tensor_type(ty: &TensorType) -> String {
    format!("tensor<{}{}>", ty.shape.iter().map(|extent| format!("{extent}x")).join(""), element_type(ty.dtype))
}

fn element_type(dtype: DType) -> String {
    match dtype {
        DType::Bool => "i1".to_owned(),
        DType::F4 => "f4E2M1FN".to_owned(),
        DType::F8 => "f8E4M3FN".to_owned(),
        DType::F8E5M2 => "f8E5M2".to_owned(),
        _ if dtype.is_unsigned() => format!("ui{}", dtype.bits()),
        _ => dtype.to_string(),
    }
}

/// `[1, 2]`
pub fn list(items: impl IntoIterator<Item: Display>) -> String {
    format!("[{}]", items.into_iter().format(", "))
}

/// `array<i64: 1, 2>`
pub fn array(items: impl IntoIterator<Item: Display>) -> String {
    let items = items.into_iter().join(", ");
    if items.is_empty() { "array<i64>".to_owned() } else { format!("array<i64: {items}>") }
}

/// A matrix of integers with its type.
pub fn matrix<T: Display>(rows: &[impl AsRef<[T]>], width: usize) -> String {
    let elements = if rows.is_empty() { String::new() } else { list(rows.iter().map(|row| list(row.as_ref()))) };
    format!("dense<{elements}> : tensor<{}x{width}xi64>", rows.len())
}

/// A constant's elements, which read back bit for bit.
pub fn dense(tensor: &Tensor) -> String {
    let (TensorType { dtype, shape }, elements) = (tensor.ty(), tensor.elements());
    let literal = if elements.iter().all_equal() {
        elements.first().map(|&first| element(first, *dtype)).unwrap_or_default()
    } else if elements.len() > MOST_LISTED && *dtype != DType::Bool && dtype.bits() >= 8 {
        format!("\"0x{:02X}\"", tensor.to_le_bytes().iter().format(""))
    } else {
        let items = elements.iter().map(|&it| element(it, *dtype)).collect_vec();
        shape.iter().rfold(items, |items, &extent| items.chunks(extent).map(list).collect()).concat()
    };
    format!("dense<{literal}>")
}

fn element(value: Scalar, dtype: DType) -> String {
    match dtype {
        DType::Bool => (value != Scalar::ZERO).to_string(),
        DType::U64 => value.to_bits(dtype).to_string(),
        _ if dtype.is_integer() => value.as_int().to_string(),
        _ if !value.as_float().is_finite() => format!("0x{:X}", value.to_bits(dtype)),
        _ => {
            let float = value.as_float();
            let digits = if dtype == DType::F64 { format!("{float:?}") } else { format!("{:?}", float as f32) };
            // MLIR's floats need a point.
            if digits.contains('.') { digits } else { digits.replace('e', ".0e") }
        }
    }
}

/// Any text as a string literal, in printable ASCII.
pub fn string(text: &str) -> String {
    let escaped = text.bytes().map(|byte| match byte {
        b' '..=b'~' if !b"\"\\".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:02X}"),
    });
    format!("\"{}\"", escaped.format(""))
}
