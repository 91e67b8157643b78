//! Reading files. Only regular files are read, so that none blocks or goes on for ever.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use fusewright_lang::onnx::limits::FILE_BYTES;

use crate::{Fault, Result};

/// The most bytes of a text, be it a program or a chip file. Each format's reader may allow less.
const LIMIT_BYTES: u64 = 256 << 20;

pub fn open(path: &Path) -> io::Result<File> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is a directory, a pipe or a device"));
    }
    File::open(path)
}

pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let file = open(path)?;
    let (length, limit) = (file.metadata()?.len(), if has_extension(path, "onnx") { FILE_BYTES } else { LIMIT_BYTES });
    if length > limit {
        return Err(io::Error::other(format!("it exceeds the limit of {} MiB", limit >> 20)));
    }
    let mut bytes = Vec::new();
    // Growing by doubling could take twice the file's size.
    bytes.try_reserve_exact(length as usize)?;
    file.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// UTF-8, or whatever a byte-order mark says.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

/// The row of a table that a file's extension selects.
pub fn by_extension<T: Copy>(path: &Path, table: &[(&'static str, T)]) -> Result<T> {
    let row = table.iter().find(|(extension, _)| has_extension(path, extension));
    let unknown = || Fault::UnknownFormat { known: table.iter().map(|&(extension, _)| extension).collect() }.at(path);
    row.map(|&(_, value)| value).ok_or_else(unknown)
}
