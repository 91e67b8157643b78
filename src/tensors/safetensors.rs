//! `.safetensors`: the length of a JSON index, the index, then each array's bytes.

use std::cmp::Reverse;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};

use fusewright_graph::{DType, Tensor, TensorType};
use itertools::Itertools;
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use super::{Archive, Array, Unread, damaged, stored, write_elements};
use crate::Fault;
use crate::file::Content;

const CODES: &[(DType, Dtype)] = &[
    (DType::Bool, Dtype::BOOL),
    (DType::I8, Dtype::I8),
    (DType::I16, Dtype::I16),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::U8, Dtype::U8),
    (DType::U16, Dtype::U16),
    (DType::U32, Dtype::U32),
    (DType::U64, Dtype::U64),
    (DType::F8, Dtype::F8_E4M3),
    (DType::F8E5M2, Dtype::F8_E5M2),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
];

/// The format's own limit.
const INDEX_BYTES: u64 = 100_000_000;

struct Safetensors {
    file: Box<dyn Content>,
    index: Metadata,
    data_start: u64,
}

pub fn open(mut file: Box<dyn Content>) -> io::Result<Box<dyn Archive>> {
    let mut length = [0; 8];
    file.read_exact(&mut length)?;
    let index_bytes = u64::from_le_bytes(length);
    if index_bytes > INDEX_BYTES {
        return Err(io::Error::other("it does not start with the length of an index"));
    }
    let index: Metadata = serde_json::from_reader(BufReader::new((&mut file).take(index_bytes)))?;
    let data_start = length.len() as u64 + index_bytes;
    if file.seek(SeekFrom::End(0))?.checked_sub(data_start) != Some(index.data_len() as u64) {
        return Err(io::Error::other("its length is not the one that its index gives"));
    }
    Ok(Box::new(Safetensors { file, index, data_start }))
}

/// The widest types come first, and the index is padded to 8 bytes, so that every array is aligned.
pub fn write(arrays: &[(String, Tensor)], mut file: impl Write) -> io::Result<()> {
    let arrays = arrays.iter().map(|(name, tensor)| (name, tensor, stored(tensor, CODES)));
    let arrays = arrays.sorted_by_key(|&(name, _, (_, code))| (Reverse(code), name)).collect_vec();
    let mut end = 0;
    let entries = arrays.iter().map(|&(name, tensor, (dtype, code))| {
        let start = end;
        end += tensor.ty().with_dtype(dtype).bytes() as usize;
        (name.clone(), TensorInfo { dtype: code, shape: tensor.ty().shape.to_vec(), data_offsets: (start, end) })
    });
    let mut index = serde_json::to_vec(&Metadata::new(None, entries.collect()).map_err(io::Error::other)?)?;
    index.resize(index.len().next_multiple_of(8), b' ');
    file.write_all(&(index.len() as u64).to_le_bytes())?;
    file.write_all(&index)?;
    arrays.into_iter().try_for_each(|(_, tensor, (dtype, _))| write_elements(tensor, dtype, &mut file))
}

impl Archive for Safetensors {
    fn names(&self) -> Vec<String> {
        self.index.offset_keys().into_iter().sorted().collect()
    }

    fn array(&mut self, name: &str) -> Result<Array<'_>, Fault> {
        let entry = self.index.info(name).ok_or_else(|| damaged(name, io::ErrorKind::NotFound))?;
        let Some(&(dtype, _)) = CODES.iter().find(|(_, code)| *code == entry.dtype) else {
            return Err(Fault::ElementType { name: name.to_owned(), found: entry.dtype.to_string() });
        };
        let (start, end) = entry.data_offsets;
        self.file.seek(SeekFrom::Start(self.data_start + start as u64)).map_err(|cause| damaged(name, cause))?;
        Ok(Array::Unread(Unread {
            ty: TensorType::new(dtype, &entry.shape),
            is_big_endian: false,
            is_column_major: false,
            data: Box::new((&mut self.file).take((end - start) as u64)),
        }))
    }
}
