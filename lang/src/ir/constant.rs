//! The elements of a constant, to the bit: one word for a scalar, else a flat list in row-major order.

use fusewright_graph::{DType, Scalar, Tensor, TensorType};

use super::attribute::{read_list, write_list};
use super::syntax::Literal;
use crate::Result;

pub fn write(tensor: &Tensor) -> String {
    let words = tensor.iter().map(|element| write_element(element, tensor.ty().dtype));
    if tensor.ty().rank() == 0 { words.collect() } else { write_list(words) }
}

pub fn read(literal: &Literal<'_>, ty: &TensorType) -> Result<Tensor> {
    let element = |literal: &Literal<'_>| {
        read_element(literal.text.as_str(), ty.dtype)
            .ok_or_else(|| literal.expected(&format!("a value of {}", ty.dtype)))
    };
    let elements = if ty.rank() == 0 { vec![element(literal)?] } else { read_list(literal, ty.elements(), element)? };
    Ok(Tensor::new(ty.clone(), elements))
}

fn write_element(element: Scalar, dtype: DType) -> String {
    match dtype {
        DType::Bool => (element != Scalar::ZERO).to_string(),
        DType::U64 => element.to_bits(dtype).to_string(),
        _ if dtype.is_integer() => element.as_int().to_string(),
        _ => {
            let value = element.as_float();
            let decimal = match dtype {
                _ if value.is_nan() => if value.is_sign_negative() { "-nan" } else { "nan" }.to_owned(),
                DType::F64 => format!("{value:?}"),
                _ => format!("{:?}", value as f32),
            };
            // Only its bits spell a NaN with a payload.
            let is_exact = read_element(&decimal, dtype) == Some(element);
            if is_exact { decimal } else { format!("{:#x}", element.to_bits(dtype)) }
        }
    }
}

/// A number, a `bool`, or the bits of either in hexadecimal.
pub fn read_element(word: &str, dtype: DType) -> Option<Scalar> {
    if let Some(digits) = word.strip_prefix("0x") {
        let bits = u64::from_str_radix(digits, 16).ok()?;
        return Some(Scalar::from_bits(bits, dtype)).filter(|element| element.to_bits(dtype) == bits);
    }
    match dtype {
        DType::Bool => word.parse().ok().map(|value: bool| Scalar::int(value.into())),
        DType::U64 => word.parse().ok().map(|value| Scalar::from_bits(value, dtype)),
        _ if dtype.is_integer() => {
            let value = word.parse().ok()?;
            Some(Scalar::from_i64(value, dtype)).filter(|element| element.as_int() == value)
        }
        _ => word.parse().ok().map(|value| Scalar::from_f64(value, dtype)),
    }
}
