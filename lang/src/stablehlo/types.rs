//! Types, read from their text.
//!
//! A value is a flat list of tensors: a tuple has those of its parts, and a token has none.

use fusewright_graph::{DType, Dims, TensorType, limits};
use smallvec::SmallVec;

use crate::Result;
use crate::diagnostic::{bail, ensure};

pub type Types = SmallVec<[TensorType; 2]>;

/// The tensors that a list of values holds.
pub fn flatten<'a>(types: impl IntoIterator<Item = &'a str>) -> Result<Types> {
    let mut tensors = Types::new();
    for ty in types {
        if ty.starts_with("tuple<") {
            for leaf in ty.match_indices("tensor<").filter_map(|(start, _)| split(&ty[start..]).next()) {
                tensors.push(tensor(leaf)?);
            }
        } else if ty != TOKEN {
            tensors.push(tensor(ty)?);
        }
    }
    Ok(tensors)
}

/// The number of tensors that a value of this type holds.
pub fn count(ty: &str) -> usize {
    if ty.starts_with("tuple<") { ty.matches("tensor<").count() } else { (ty != TOKEN).into() }
}

/// The types of a tuple's parts.
pub fn parts(ty: &str) -> impl Iterator<Item = &str> {
    split(ty.strip_prefix("tuple<").unwrap_or_default())
}

/// A tensor's type. Quantised elements have the type that stores them, and a complex one is two reals, which only an
/// opaque op may touch.
pub fn tensor(text: &str) -> Result<TensorType> {
    let Some(mut rest) = text.strip_prefix("tensor<").and_then(|rest| rest.strip_suffix('>')) else {
        bail!("`{text}` is not a tensor type");
    };
    let mut shape = Dims::new();
    while let Some(end) = rest.bytes().position(|byte| !byte.is_ascii_digit()).filter(|&end| end > 0) {
        let Some(after) = rest[end..].strip_prefix('x') else { bail!("`{text}` is not a tensor type") };
        shape.push(rest[..end].parse().unwrap_or(usize::MAX));
        rest = after;
    }
    ensure!(
        !rest.starts_with(['?', '*']),
        "`{text}` has a dynamic shape, and only static shapes are read";
        help: "export the program for concrete shapes, or fix them with \
            `stablehlo-opt --stablehlo-refine-arguments --stablehlo-refine-shapes --stablehlo-canonicalize-dynamism`"
    );
    if let Some(part) = rest.strip_prefix("complex<").and_then(|rest| rest.strip_suffix('>')) {
        shape.push(2);
        rest = part;
    }
    ensure!(shape.len() <= limits::RANK, "a tensor of {} axes exceeds the limit of {}", shape.len(), limits::RANK);
    let elements = shape.iter().fold(1_usize, |product, &extent| product.saturating_mul(extent.max(1)));
    ensure!(elements <= limits::ELEMENTS, "`{text}` exceeds the limit of 2^{} elements", limits::ELEMENTS.ilog2());
    Ok(TensorType { dtype: element(rest)?, shape })
}

pub fn element(text: &str) -> Result<DType> {
    let stored = text.strip_prefix(QUANTISED).and_then(|rest| rest.split([':', '<']).next());
    Ok(match stored.unwrap_or(text) {
        "i1" => DType::Bool,
        "i4" | "si4" => DType::I4,
        "i8" | "si8" => DType::I8,
        "i16" | "si16" => DType::I16,
        "i32" | "si32" => DType::I32,
        "i64" | "si64" | "index" => DType::I64,
        "ui4" | "u4" => DType::U4,
        "ui8" | "u8" => DType::U8,
        "ui16" | "u16" => DType::U16,
        "ui32" | "u32" => DType::U32,
        "ui64" => DType::U64,
        "f4E2M1FN" => DType::F4,
        "f8E4M3FN" => DType::F8,
        "f8E5M2" => DType::F8E5M2,
        "f16" => DType::F16,
        "bf16" => DType::BF16,
        "f32" => DType::F32,
        "f64" => DType::F64,
        _ => bail!(
            "the element type `{text}` is not supported";
            help: "the types below 16 bits are i1, i4, ui4, i8, ui8, f4E2M1FN, f8E4M3FN and f8E5M2"
        ),
    })
}

pub fn is_complex(ty: &str) -> bool {
    ty.ends_with(">>") && ty.contains("complex<")
}

/// What the angle brackets of a quantised element type hold.
pub fn quantisation(ty: &str) -> Option<&str> {
    Some(ty.strip_suffix(">>")?.split_once(QUANTISED)?.1)
}

const TOKEN: &str = "!stablehlo.token";
const QUANTISED: &str = "!quant.uniform<";

/// The types of a list, up to the `>` that closes it.
fn split(mut list: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut depth = 0;
        let end = list.bytes().position(|byte| {
            depth += i64::from(byte == b'<') - i64::from(byte == b'>');
            depth < 0 || (depth == 0 && byte == b',')
        })?;
        let first = list[..end].trim();
        list = &list[end + 1..];
        Some(first).filter(|first| !first.is_empty())
    })
}
