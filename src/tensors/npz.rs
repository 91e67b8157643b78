//! NumPy's `.npz`: a zip archive with an entry `NAME.npy` for each array.
//!
//! An entry is a magic string, a version, the length of a header, the header, then the elements. The header is a
//! Python dictionary, but that of an array of numbers is flat, so nothing here parses Python. The libraries do, with
//! no bound on nesting or on the length of a header.

use std::io::{self, BufReader, Read, Seek, Write};

use fusewright_graph::{DType, Dims, Tensor, TensorType};
use itertools::Itertools;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{Archive, Array, Unread, damaged, stored, write_elements};
use crate::Fault;
use crate::file::Content;

/// NumPy's code for each type that it has. `<` is little-endian, and `|` has no byte order.
const CODES: &[(DType, &str)] = &[
    (DType::Bool, "|b1"),
    (DType::I8, "|i1"),
    (DType::I16, "<i2"),
    (DType::I32, "<i4"),
    (DType::I64, "<i8"),
    (DType::U8, "|u1"),
    (DType::U16, "<u2"),
    (DType::U32, "<u4"),
    (DType::U64, "<u8"),
    (DType::F16, "<f2"),
    (DType::F32, "<f4"),
    (DType::F64, "<f8"),
];

const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy's own limit.
const HEADER_BYTES: u32 = 10_000;

/// An entry's elements start at a multiple of this.
const ALIGNMENT: usize = 64;

pub fn open(file: Box<dyn Content>) -> io::Result<Box<dyn Archive>> {
    Ok(Box::new(ZipArchive::new(BufReader::new(file))?))
}

pub fn write(arrays: &[(String, Tensor)], file: impl Write + Seek) -> io::Result<()> {
    let mut zip = ZipWriter::new(file);
    let options = SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored).large_file(true);
    for (name, tensor) in arrays {
        let (dtype, code) = stored(tensor, CODES);
        zip.start_file(format!("{name}.npy"), options)?;
        zip.write_all(&write_header(code, &tensor.ty().shape))?;
        write_elements(tensor, dtype, &mut zip)?;
    }
    zip.finish()?.flush()
}

impl Archive for ZipArchive<BufReader<Box<dyn Content>>> {
    fn names(&self) -> Vec<String> {
        self.file_names().flatten().filter_map(|entry| Some(entry.strip_suffix(".npy")?.to_owned())).collect()
    }

    fn array(&mut self, name: &str) -> Result<Array<'_>, Fault> {
        let mut entry = self.by_name(&format!("{name}.npy")).map_err(|cause| damaged(name, cause))?;
        let header = read_header(&mut entry).map_err(|cause| damaged(name, cause))?;
        let code = field(&header, "descr", "'", "'").unwrap_or("record");
        let Some(&(dtype, _)) = CODES.iter().find(|(_, known)| code.get(1..) == known.get(1..)) else {
            return Err(Fault::ElementType { name: name.to_owned(), found: code.to_owned() });
        };
        let (shape, is_column_major) = read_arrangement(&header).ok_or_else(|| damaged(name, bad_header()))?;
        let (ty, is_big_endian) = (TensorType { dtype, shape }, code.starts_with('>'));
        Ok(Array::Unread(Unread { ty, is_big_endian, is_column_major, data: Box::new(entry) }))
    }
}

fn write_header(code: &str, shape: &[usize]) -> Vec<u8> {
    let extents = shape.iter().format_with("", |extent, f| f(&format_args!("{extent},")));
    let text = format!("{{'descr': '{code}', 'fortran_order': False, 'shape': ({extents}), }}");
    let before = MAGIC.len() + 4;
    let length = (before + text.len() + 1).next_multiple_of(ALIGNMENT) - before;
    let padded = format!("{text:width$}\n", width = length - 1);
    [MAGIC, &[1, 0], &(length as u16).to_le_bytes(), padded.as_bytes()].concat()
}

/// The header without its spaces.
fn read_header(entry: &mut impl Read) -> io::Result<String> {
    let (mut start, mut length) = ([0; 8], [0; 4]);
    entry.read_exact(&mut start)?;
    match start.strip_prefix(MAGIC) {
        Some([1, _]) => entry.read_exact(&mut length[..2])?,
        Some([2 | 3, _]) => entry.read_exact(&mut length)?,
        _ => return Err(bad_header()),
    }
    let mut header = match u32::from_le_bytes(length) {
        length @ ..=HEADER_BYTES => vec![0; length as usize],
        _ => return Err(io::Error::other(format!("its header exceeds the limit of {HEADER_BYTES} bytes"))),
    };
    entry.read_exact(&mut header)?;
    Ok(String::from_utf8_lossy(&header).replace('"', "'").split_whitespace().collect())
}

/// The shape, and whether the elements are in column-major order.
fn read_arrangement(header: &str) -> Option<(Dims, bool)> {
    let extents = field(header, "shape", "(", ")")?.split_terminator(',');
    let is_column_major = field(&header.replace('}', ","), "fortran_order", "", ",")?.to_lowercase().parse().ok()?;
    Some((extents.map(str::parse).try_collect().ok()?, is_column_major))
}

/// What lies between `open` and `close` in a key's value.
fn field<'a>(header: &'a str, key: &str, open: &str, close: &str) -> Option<&'a str> {
    let (_, rest) = header.split_once(&format!("'{key}':{open}"))?;
    Some(rest.split_once(close)?.0)
}

fn bad_header() -> io::Error {
    io::Error::other("its header is not NumPy's")
}
