//! Tensor files, spelled out here so that the product's writer does not vouch for its reader.

use std::io::{Cursor, Write};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

/// An entry of an `.npz` file. `header` is the inside of its dictionary.
pub fn npy_with(header: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{{header}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

/// An array in row-major order. `shape` is the inside of a Python tuple.
pub fn npy(code: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    npy_with(&format!("'descr': '{code}', 'fortran_order': False, 'shape': ({shape})"), data)
}

pub fn floats(shape: &str, values: &[f32]) -> Vec<u8> {
    npy("<f4", shape, &bytes(values, f32::to_le_bytes))
}

pub fn bytes<T: Copy, const N: usize>(values: &[T], each: fn(T) -> [u8; N]) -> Vec<u8> {
    values.iter().copied().flat_map(each).collect()
}

/// As `numpy.savez_compressed` writes it: deflated, with Zip64 headers.
pub fn npz(arrays: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let options = SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Deflated).large_file(true);
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, entry) in arrays {
        zip.start_file(format!("{name}.npy"), options).unwrap();
        zip.write_all(entry).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// A file of one array.
pub fn safetensors(name: &str, dtype: &str, shape: &[usize], data: &[u8]) -> Vec<u8> {
    let index = serde_json::json!({ name: { "dtype": dtype, "shape": shape, "data_offsets": [0, data.len()] } });
    let index = index.to_string();
    [&(index.len() as u64).to_le_bytes(), index.as_bytes(), data].concat()
}
