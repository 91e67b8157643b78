//! Where results and messages go. A file is written whole or not at all, and never over an input.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::{Result, text};
use crate::Fault;

/// A place that was found fit to write to.
pub struct OutputFile {
    path: PathBuf,
    /// Where `path` leads, so that a symbolic link is written through and not replaced.
    resolved: PathBuf,
}

/// Prints to standard error, in colour only on a terminal.
pub fn message(text: &str) {
    // If that fails there is nowhere left to say so.
    let _ = writeln!(anstream::stderr(), "{text}");
}

pub fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| message(&format!("warning: {}", text::clean(warning))));
}

impl OutputFile {
    pub fn new<'a>(path: &Path, mut inputs: impl Iterator<Item = &'a Path>) -> Result<Self> {
        let file = Self { path: path.to_owned(), resolved: path.canonicalize().unwrap_or_else(|_| path.to_owned()) };
        let refusal = if inputs.any(|input| input.canonicalize().is_ok_and(|input| input == file.resolved)) {
            "it is also an input; give the output another name"
        } else if file.resolved.exists() && !file.resolved.is_file() {
            "it is a directory, a pipe or a device"
        } else if !file.directory().is_dir() {
            "its directory does not exist"
        } else {
            return Ok(file);
        };
        Err(Fault::Write(io::Error::other(refusal)).at(path))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn write(&self, content: &[u8]) -> Result<()> {
        let replace = || {
            let mut draft = self.draft()?;
            draft.as_file_mut().write_all(content)?;
            draft.persist(&self.resolved).map(drop).map_err(io::Error::from)
        };
        replace().map_err(|cause| Fault::Write(cause).at(&self.path))
    }

    /// A temporary file beside this one, with its permissions if it exists, or else those of any new file.
    fn draft(&self) -> io::Result<NamedTempFile> {
        let draft = tempfile::Builder::new().make_in(self.directory(), |path| std::fs::File::create_new(path))?;
        if let Ok(existing) = self.resolved.metadata() {
            draft.as_file().set_permissions(existing.permissions())?;
        }
        Ok(draft)
    }

    fn directory(&self) -> &Path {
        self.resolved.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }
}
