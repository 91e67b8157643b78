//! `--html`, which several commands share.

use std::path::{Path, PathBuf};

use clap::Args;

use super::Result;
use super::output::OutputFile;

/// Whether to write a page.
#[derive(Args)]
pub struct Page {
    /// Also writes the result as a web page with charts: one file that loads nothing
    #[arg(long, value_name = "OUT")]
    html: Option<PathBuf>,
}

/// Where the page goes, if one is wanted.
pub struct Destination(Option<OutputFile>);

impl Page {
    pub fn is_wanted(&self) -> bool {
        self.html.is_some()
    }

    /// Refuses a bad output before the work, which may be long.
    pub fn destination<'a>(
        &self,
        files: &'a [PathBuf],
        chips: impl IntoIterator<Item = &'a String>,
    ) -> Result<Destination> {
        let inputs = files.iter().map(PathBuf::as_path).chain(chips.into_iter().map(Path::new));
        self.html.as_deref().map(|path| OutputFile::new(path, inputs)).transpose().map(Destination)
    }
}

impl Destination {
    pub fn write(&self, page: impl FnOnce() -> Result<String>) -> Result<()> {
        self.0.as_ref().map_or(Ok(()), |file| file.write(page()?.as_bytes()))
    }
}
