//! Reading files. Only regular files are read, so that none blocks or goes on for ever.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use crate::{Fault, Result};

/// The most bytes of a program or a chip file. Each format's reader may allow less.
const LIMIT_BYTES: u64 = 256 << 20;

pub fn open(path: &Path) -> io::Result<File> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is a directory, a pipe or a device"));
    }
    File::open(path)
}

pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let file = open(path)?;
    if file.metadata()?.len() > LIMIT_BYTES {
        return Err(io::Error::other(format!("it exceeds the limit of {} MiB", LIMIT_BYTES >> 20)));
    }
    let mut bytes = Vec::new();
    file.take(LIMIT_BYTES).read_to_end(&mut bytes)?;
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
