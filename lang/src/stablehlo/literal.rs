//! The elements of constants. Where one element stands for them all, the result is a scalar.

use fusewright_graph::{DType, Scalar, Tensor, TensorType};
use rustc_hash::FxHashMap;

use crate::diagnostic::{bail, ensure};
use crate::ir::read_element;
use crate::{Diagnostic, Result};

/// The hexadecimal digits of each `dense_resource` that the file holds.
pub type Resources<'a> = FxHashMap<&'a str, &'a str>;

/// Reads `dense<...>`.
pub fn dense(text: &str, ty: &TensorType) -> Result<Tensor> {
    let inner = text["dense<".len()..text.len() - 1].trim();
    if let Some(digits) = inner.strip_prefix("\"0x").and_then(|rest| rest.strip_suffix('"')) {
        return hexadecimal(digits, ty);
    }
    let words = inner.split(['[', ']', ',']).map(str::trim).filter(|word| !word.is_empty());
    let elements: Vec<Scalar> = words.map(|word| element(word, ty.dtype)).collect::<Result<_>>()?;
    let rank = inner.bytes().take_while(|&byte| byte == b'[' || byte.is_ascii_whitespace()).filter(|&b| b == b'[');
    match (rank.count(), &elements[..]) {
        (0, &[only]) => Ok(Tensor::scalar(ty.dtype, only)),
        (rank, _) => {
            ensure!(elements.len() == ty.elements(), "{ty} has {} elements, not {}", ty.elements(), elements.len());
            ensure!(rank == ty.rank() || elements.is_empty(), "{ty} has {} axes, not {rank}", ty.rank());
            Ok(Tensor::new(ty.clone(), elements))
        }
    }
}

/// Reads bytes in little-endian order. An element takes at least one, though `bool`s may be packed eight to a byte.
pub fn hexadecimal(digits: &str, ty: &TensorType) -> Result<Tensor> {
    let digit = |byte: u8| char::from(byte).to_digit(16);
    let bytes = digits.as_bytes().chunks(2).map(|pair| Some((digit(pair[0])? << 4 | digit(*pair.get(1)?)?) as u8));
    let Some(bytes) = bytes.collect::<Option<Vec<u8>>>() else { bail!("the constant is not valid hexadecimal") };
    let (count, width) = (ty.elements(), ty.dtype.bits().div_ceil(8) as usize);
    let read = |word: &[u8]| Scalar::from_bits(word.iter().rfold(0, |bits, &b| bits << 8 | u64::from(b)), ty.dtype);
    let elements = match bytes.len() {
        length if length == count * width => bytes.chunks(width).map(read).collect(),
        length if ty.dtype == DType::Bool && length == count.div_ceil(8) => {
            (0..count).map(|bit| read(&[bytes[bit / 8] >> (bit % 8) & 1])).collect()
        }
        length if length == width => return Ok(Tensor::scalar(ty.dtype, read(&bytes))),
        length => bail!("{ty} takes {} bytes, not {length}", count * width),
    };
    Ok(Tensor::new(ty.clone(), elements))
}

/// Separates the operations from the `{-# dialect_resources: {builtin: {name: "0x..."}} #-}` that may follow them.
pub fn split_resources(text: &str) -> (&str, Resources<'_>) {
    let Some((code, section)) = text.trim_end().strip_suffix("#-}").and_then(|rest| rest.rsplit_once("{-#")) else {
        return (text, Resources::default());
    };
    let entries = section.split([',', '{', '}']).filter_map(|entry| {
        let (name, blob) = entry.rsplit_once(':')?;
        // The first four bytes give the alignment.
        Some((name.trim().trim_matches('"'), blob.trim().strip_prefix("\"0x")?.strip_suffix('"')?.get(8..)?))
    });
    (code, entries.collect())
}

fn element(word: &str, dtype: DType) -> Result<Scalar> {
    let word = match (dtype, word) {
        (DType::Bool, "0") => "false",
        (DType::Bool, "1") => "true",
        _ => word,
    };
    read_element(word, dtype).ok_or_else(|| Diagnostic::new(format!("`{word}` is not a value of {dtype}")))
}
