//! The tensors that a file stores: their types, where their elements are, and how those decode.

use std::fmt;

use fusewright_graph::{DType, Dims, Scalar, Storage, Tensor, TensorType};
use itertools::Itertools;
use prost::bytes::Bytes;

use super::proto;
use crate::diagnostic::{bail, ensure};
use crate::{Diagnostic, Result};

/// Where a weight's elements are.
#[derive(Clone, Debug)]
pub enum WeightData {
    /// In the model's own file.
    Inline(Inline),
    /// In another file, packed and little-endian.
    External {
        /// The file's path from the model's folder, as the model gives it. It may lead anywhere.
        location: String,
        /// Where in that file the elements start.
        offset: u64,
    },
}

/// Elements that are not decoded yet. They share the bytes of the file.
#[derive(Clone)]
pub struct Inline {
    ty: TensorType,
    encoding: Encoding,
}

/// A stored tensor, checked but not read.
pub(super) struct Stored {
    pub ty: TensorType,
    /// A file may leave the elements out.
    pub data: Option<WeightData>,
}

#[derive(Clone)]
enum Encoding {
    /// Runs of packed little-endian elements.
    Packed(Vec<Bytes>),
    /// Runs of variable-length integers, each of them the bits of an element or of a pair of 4-bit ones.
    Varints(Vec<Bytes>),
    /// Zeros, but for some values at some positions.
    Sparse { values: Box<Inline>, positions: Box<Inline> },
}

/// ONNX's element types, by their codes.
pub(super) const ELEMENT_TYPES: &[(&str, Option<DType>)] = &[
    ("undefined", None),
    ("float", Some(DType::F32)),
    ("uint8", Some(DType::U8)),
    ("int8", Some(DType::I8)),
    ("uint16", Some(DType::U16)),
    ("int16", Some(DType::I16)),
    ("int32", Some(DType::I32)),
    ("int64", Some(DType::I64)),
    ("string", None),
    ("bool", Some(DType::Bool)),
    ("float16", Some(DType::F16)),
    ("double", Some(DType::F64)),
    ("uint32", Some(DType::U32)),
    ("uint64", Some(DType::U64)),
    ("complex64", None),
    ("complex128", None),
    ("bfloat16", Some(DType::BF16)),
    ("float8e4m3fn", Some(DType::F8)),
    ("float8e4m3fnuz", None),
    ("float8e5m2", Some(DType::F8E5M2)),
    ("float8e5m2fnuz", None),
    ("uint4", Some(DType::U4)),
    ("int4", Some(DType::I4)),
    ("float4e2m1", Some(DType::F4)),
    ("float8e8m0", None),
    ("uint2", None),
    ("int2", None),
];

/// The element type that has this code.
pub(super) fn dtype(code: i64) -> Result<DType> {
    match usize::try_from(code).ok().and_then(|code| ELEMENT_TYPES.get(code)) {
        Some(&(_, Some(dtype))) => Ok(dtype),
        Some((name, None)) => bail!("the element type `{name}` is not supported"),
        None => bail!("the element type number {code} is not supported"),
    }
}

/// The shape that has these extents.
pub(super) fn shape(extents: &[i64]) -> Result<Dims> {
    let negative = |_| Diagnostic::new(format!("{extents:?} is not a shape: an extent is negative"));
    extents.iter().map(|&extent| usize::try_from(extent).map_err(negative)).collect()
}

impl WeightData {
    /// The other file that holds the elements, if one does.
    pub fn location(&self) -> Option<&str> {
        if let Self::External { location, .. } = self { Some(location) } else { None }
    }
}

impl Inline {
    /// The elements, in storage of their own, so that they do not keep the whole file in memory.
    pub fn read(&self) -> Result<Tensor, Diagnostic> {
        let ty = self.ty.clone();
        let tensor = match &self.encoding {
            Encoding::Packed(runs) if runs.len() == 1 => {
                let no_room = |_| Diagnostic::new(format!("there is not enough memory for {}", self.ty));
                Tensor::from_storage(ty, Storage::copy_of(&runs[0]).map_err(no_room)?)
            }
            Encoding::Packed(runs) => Tensor::from_le_bytes(ty, &runs.concat()),
            Encoding::Varints(runs) => unpack(runs, ty.dtype).and_then(|bytes| Tensor::from_le_bytes(ty, &bytes)),
            Encoding::Sparse { values, positions } => densify(ty, &values.read()?, &positions.read()?),
        };
        tensor.ok_or_else(|| Diagnostic::new(format!("the data does not fit the type {}", self.ty)))
    }
}

impl fmt::Debug for Inline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Inline({})", self.ty)
    }
}

impl Stored {
    pub fn dense(tensor: &proto::Tensor) -> Result<Self> {
        let ty = TensorType { dtype: dtype(tensor.data_type.into())?, shape: shape(&tensor.dims)? };
        if tensor.is_external {
            return Ok(Self { data: Some(external(tensor, &ty)?), ty });
        }
        let encoding = match ty.dtype {
            _ if !tensor.raw_data.is_empty() => Encoding::Packed(vec![tensor.raw_data.clone()]),
            DType::F32 => Encoding::Packed(tensor.float_data.clone()),
            DType::F64 => Encoding::Packed(tensor.double_data.clone()),
            DType::I64 => Encoding::Varints(tensor.int64_data.clone()),
            DType::U32 | DType::U64 => Encoding::Varints(tensor.uint64_data.clone()),
            _ => Encoding::Varints(tensor.int32_data.clone()),
        };
        let bytes = encoding.decoded_bytes(ty.dtype);
        if bytes == 0 && ty.elements() > 0 {
            return Ok(Self { ty, data: None });
        }
        ensure!(bytes == ty.bytes(), "{ty} takes {} bytes, but its data has {bytes}", ty.bytes());
        Ok(Self { data: Some(WeightData::Inline(Inline { ty: ty.clone(), encoding })), ty })
    }

    pub fn sparse(tensor: &proto::SparseTensor) -> Result<Self> {
        let [values, positions] = [&tensor.values, &tensor.indices].map(|part| match Self::dense(part)?.data {
            Some(WeightData::Inline(inline)) => Ok(Box::new(inline)),
            _ => bail!("a sparse tensor's values and indices must be in the model's own file"),
        });
        let (values, positions) = (values?, positions?);
        let ty = TensorType { dtype: values.ty.dtype, shape: shape(&tensor.dims)? };
        let inline = Inline { ty: ty.clone(), encoding: Encoding::Sparse { values, positions } };
        Ok(Self { ty, data: Some(WeightData::Inline(inline)) })
    }
}

impl Encoding {
    fn decoded_bytes(&self, dtype: DType) -> u64 {
        match self {
            Self::Packed(runs) => runs.iter().map(|run| run.len() as u64).sum(),
            // The last byte of each integer is the one without its top bit.
            Self::Varints(runs) => runs.iter().flatten().filter(|byte| byte.is_ascii()).count() as u64 * dtype.bytes(1),
            Self::Sparse { .. } => 0,
        }
    }
}

fn external(tensor: &proto::Tensor, ty: &TensorType) -> Result<WeightData> {
    let entry = |key: &str| tensor.external_data.iter().find(|entry| entry.key == key).map(|entry| &entry.value);
    let number = |key: &str| {
        let invalid = |text| Diagnostic::new(format!("the {key} of its external data is `{text}`, not a number"));
        entry(key).map(|text| text.parse::<u64>().map_err(|_| invalid(text))).transpose()
    };
    let Some(location) = entry("location").cloned() else { bail!("its external data has no location") };
    let length = number("length")?.unwrap_or(ty.bytes());
    ensure!(length == ty.bytes(), "{ty} takes {} bytes, but its external data has {length}", ty.bytes());
    Ok(WeightData::External { location, offset: number("offset")?.unwrap_or(0) })
}

fn unpack(runs: &[Bytes], dtype: DType) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    for run in runs {
        let mut rest = &run[..];
        while !rest.is_empty() {
            let bits = prost::encoding::decode_varint(&mut rest).ok()?;
            bytes.extend(&bits.to_le_bytes()[..dtype.bytes(1) as usize]);
        }
    }
    Some(bytes)
}

/// Each value's position is one index in row-major order, or else one index an axis.
fn densify(ty: TensorType, values: &Tensor, positions: &Tensor) -> Option<Tensor> {
    let extents = if positions.ty().rank() == 2 { ty.shape.to_vec() } else { vec![ty.elements()] };
    let fits = !extents.is_empty() && positions.ty().elements() == values.ty().elements() * extents.len();
    let positions = (fits && positions.ty().dtype.is_integer()).then(|| positions.elements())?;
    let mut elements = vec![Scalar::ZERO; ty.elements()];
    for (value, position) in values.iter().zip(positions.chunks(extents.len())) {
        let offset = position.iter().zip_eq(&extents).try_fold(0, |offset, (index, &extent)| {
            usize::try_from(index.as_int()).ok().filter(|&index| index < extent).map(|index| offset * extent + index)
        });
        elements[offset?] = value;
    }
    Some(Tensor::new(ty, elements))
}
