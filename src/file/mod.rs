//! The one place that reads files. So every reader takes a pipe, or `-` for standard input, names a file of the wrong
//! [`Kind`], and tells the [`Ledger`](ledger::Ledger) what it read.

mod kind;
pub mod ledger;

use std::fs::{self, File};
use std::io::{self, Cursor, Read, Seek};
use std::path::{Path, PathBuf};

use fusewright_lang::onnx::limits::FILE_BYTES;
use fusewright_runtime::check_memory;

pub use self::kind::{Kind, Wanted};
use crate::{Fault, Result};

/// The most bytes of a text, be it a program or a chip file. Each format's reader may allow less.
const TEXT_BYTES: u64 = 256 << 20;

/// A file, or all that a stream held.
pub trait Content: Read + Seek {}

impl<T: Read + Seek> Content for T {}

/// An open file, of which only the start has been looked at.
pub struct Input {
    pub kind: Option<Kind>,
    pub content: Box<dyn Content>,
}

impl Input {
    /// Opens what the user named, which may be a stream.
    pub fn open(path: &Path) -> Result<Self> {
        let opened = if path.is_dir() && !is_standard_input(path) {
            Ok(Self { kind: Some(Kind::of_folder(path)), content: Box::new(io::empty()) })
        } else if is_stream(path) {
            ledger::stream(path, || drain(path)).and_then(|bytes| Self::of(Cursor::new(bytes)))
        } else {
            Self::named_by_another(path)
        };
        opened.map_err(|cause| Fault::Read(cause).at(path))
    }

    /// Opens what another file names. That may come from anyone, so it must not lead to something that blocks.
    pub fn named_by_another(path: &Path) -> io::Result<Self> {
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::other("it is a directory, a pipe or a device"));
        }
        ledger::note(path);
        Self::of(File::open(path)?)
    }

    pub fn bytes(mut self) -> io::Result<Vec<u8>> {
        let (length, mut bytes) = (self.content.seek(io::SeekFrom::End(0))?, Vec::new());
        check_length(length, self.kind)?;
        check_memory(length).map_err(io::Error::other)?;
        // Growing by doubling could take twice the file's size.
        bytes.try_reserve_exact(length as usize)?;
        self.content.rewind()?;
        self.content.take(length).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Looks at a content, and tells no ledger.
    pub fn of(mut content: impl Content + 'static) -> io::Result<Self> {
        let kind = Kind::of(&start(&mut content)?);
        content.rewind()?;
        Ok(Self { kind, content: Box::new(content) })
    }
}

/// Gives the text of a file to its parser.
pub fn parse_text<T>(path: &Path, wanted: Wanted, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    let input = Input::open(path)?;
    wanted.read(path, input.kind, || parse(&decode(&input.bytes().map_err(|cause| Fault::Read(cause).at(path))?)))
}

/// UTF-8, or whatever a byte-order mark says.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

/// Where a path that a file gives leads. A stream has no folder, so its paths start from the working one.
pub fn beside(file: &Path, relative: &str) -> PathBuf {
    if is_stream(file) { Path::new(".").join(relative) } else { file.with_file_name(relative) }
}

/// Whether it is standard input, a pipe or a device.
pub fn is_stream(path: &Path) -> bool {
    is_standard_input(path) || fs::metadata(path).is_ok_and(|it| !it.is_file() && !it.is_dir())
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

fn is_standard_input(path: &Path) -> bool {
    path.as_os_str() == "-" || path.as_os_str() == "/dev/stdin"
}

/// All that a stream holds.
fn drain(path: &Path) -> io::Result<Vec<u8>> {
    let mut stream: Box<dyn Read> =
        if is_standard_input(path) { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = start(&mut stream)?;
    let kind = Kind::of(&bytes);
    // A terminal would wait for its end to be typed again.
    let mut asked = Kind::TELLING_BYTES as u64;
    while bytes.len() as u64 == asked && asked <= most_bytes(kind) {
        // The content may double, and is then copied once more.
        check_memory(3 * asked).map_err(io::Error::other)?;
        let more = asked.min(most_bytes(kind) + 1 - asked);
        bytes.try_reserve_exact(more as usize)?;
        stream.by_ref().take(more).read_to_end(&mut bytes)?;
        asked += more;
    }
    check_length(bytes.len() as u64, kind).map(|()| bytes)
}

fn start(content: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    content.take(Kind::TELLING_BYTES as u64).read_to_end(&mut bytes).map(|_| bytes)
}

/// The most that is held in memory at once. StableHLO spells out the weights that a function closes over.
fn most_bytes(kind: Option<Kind>) -> u64 {
    if kind.is_some_and(|kind| kind.has_signature() || kind == Kind::StableHlo) { FILE_BYTES } else { TEXT_BYTES }
}

fn check_length(length: u64, kind: Option<Kind>) -> io::Result<()> {
    match most_bytes(kind) {
        most if length > most => Err(io::Error::other(format!("it exceeds the limit of {} MiB", most >> 20))),
        _ => Ok(()),
    }
}
