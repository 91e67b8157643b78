//! What commands write, and how an earlier one is told by its content. An output replaces only one of its own kind.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use crate::file::Kind;
use crate::tensors::TensorFile;

/// The first line of a chip file that `calibrate` wrote. Nothing else tells it from an edited copy of a built-in chip.
pub const FITTED: &str = "# Written by `fusewright calibrate`, which may replace it while this line stays.\n";

/// The first line of a file of pins that `bench` wrote.
pub const TUNED: &str = "# Written by `fusewright bench --tune`, which may replace it while this line stays.\n";

/// How each emitter's files open.
const EMITTED: [&str; 3] = [
    "\"\"\"Triton kernels and their launcher, emitted by Fusewright.",
    "module @fusewright attributes ",
    "/* A model that Fusewright compiled.",
];

/// How an e-graph's files open.
const EGRAPHS: [&str; 2] = ["<svg class=\"e-graph\" ", "{\n  \"nodes\": {\n    \"0.0.0\": {"];

/// A kind of output.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Product {
    Page,
    Plot,
    /// As a picture or as JSON.
    EGraph,
    /// Of any emitter, with C's header.
    Module,
    FittedChip,
    Results,
    Pins,
    /// A table of times, which may be the only record of them. So nothing replaces one.
    Measurements,
    /// A copy of an example, which is the user's own program from then on.
    Example,
}

impl Product {
    /// Why this may not replace a regular file, if it may not.
    pub fn objection(self, path: &Path) -> io::Result<Option<String>> {
        let mut file = File::open(path)?;
        let last = file.metadata()?.len().saturating_sub(Kind::TELLING_BYTES as u64);
        let (start, end) = (part(&mut file, 0)?, part(&mut file, last)?);
        let earlier = Self::of(path, &start, &end);
        if start.is_empty() || earlier == Some(self) {
            return Ok(None);
        }
        let found = earlier.map(Self::name).or_else(|| Kind::of(&start).map(|kind| kind.words().0));
        let is = found.map_or_else(|| "is not".to_owned(), |found| format!("is {found}, and not"));
        Ok(Some(format!("it {is} {}; give the output another name, or remove the file", self.name())))
    }

    fn of(path: &Path, start: &[u8], end: &[u8]) -> Option<Self> {
        let [text, end] = [start, end].map(String::from_utf8_lossy);
        let has_axes = ["\nmeasured, ", "\nestimated, "].iter().all(|label| text.contains(label));
        let signs = [
            (Self::Page, text.starts_with("<!DOCTYPE html>") && end.contains("<footer>Estimated by Fusewright ")),
            (Self::Plot, text.starts_with("<svg width=") && has_axes),
            (Self::EGraph, EGRAPHS.iter().any(|opening| text.starts_with(opening))),
            (Self::Module, EMITTED.iter().any(|opening| text.starts_with(opening))),
            (Self::FittedChip, text.starts_with(FITTED.trim_end())),
            (Self::Pins, text.starts_with(TUNED.trim_end())),
            (Self::Results, matches!(Kind::of(start), Some(Kind::Npz | Kind::Safetensors)) && holds_results(path)),
        ];
        signs.into_iter().find_map(|(product, shows)| shows.then_some(product))
    }

    fn name(self) -> &'static str {
        match self {
            Self::Page => "a page that Fusewright wrote",
            Self::Plot => "a plot that Fusewright drew",
            Self::EGraph => "an e-graph that Fusewright wrote",
            Self::Module => "a module that Fusewright emitted",
            Self::FittedChip => "a chip file that `calibrate` wrote",
            Self::Results => "the outputs of an earlier `run`",
            Self::Pins => "a file of pins that `bench` wrote",
            Self::Measurements => "an empty file, which is all that new measurements replace",
            Self::Example => "the example",
        }
    }
}

fn part(file: &mut File, from: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(from))?;
    file.take(Kind::TELLING_BYTES as u64).read_to_end(&mut bytes).map(|_| bytes)
}

/// Whether the arrays of a file are `out0`, `out1` and so on, and no other.
fn holds_results(path: &Path) -> bool {
    let is_result = |name: &str| name.strip_prefix("out").is_some_and(|number| number.parse::<usize>().is_ok());
    TensorFile::peek(path).is_some_and(|file| file.names().all(is_result))
}
