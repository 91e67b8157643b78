//! Where results and messages go.
//!
//! A command's files are written together once its work is done: each whole or not at all, and none over an input,
//! over another, or over a file of another [kind](Product). Until every one is safely on disk, the old ones stay.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{self, Path, PathBuf};

use itertools::Itertools;
use same_file::Handle;
use tempfile::TempPath;

use super::interrupts::Deferral;
use super::product::Product;
use super::text;
use crate::file::ledger::Ledger;
use crate::{Error, Fault, Result};

/// The files of one command. It must be made before any is read.
pub struct Outputs {
    inputs: Ledger,
    claimed: Vec<OutputFile>,
    contents: Vec<(OutputFile, Content)>,
}

/// Writes what a file is to hold.
type Content = Box<dyn Fn(&mut BufWriter<File>) -> io::Result<()>>;

/// A place that was found fit to write to.
#[derive(Clone)]
pub struct OutputFile {
    path: PathBuf,
    /// Where `path` leads, so that a symbolic link is written through and not replaced.
    resolved: PathBuf,
    product: Product,
}

/// Prints to standard error, in colour only on a terminal.
pub fn message(text: &str) {
    // If that fails there is nowhere left to say so.
    let _ = writeln!(anstream::stderr(), "{text}");
}

pub fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| message(&format!("warning: {}", text::clean(warning))));
}

impl Outputs {
    pub fn begin() -> Self {
        Self { inputs: Ledger::open(), claimed: Vec::new(), contents: Vec::new() }
    }

    /// Refuses a bad place before the work, which may be long.
    pub fn claim(&mut self, path: &Path, product: Product) -> Result<OutputFile> {
        let resolved = resolve(path).map_err(|cause| Fault::Write(cause).at(path))?;
        let file = OutputFile { path: path.to_owned(), resolved, product };
        let is_same = |other: &OutputFile| {
            other.resolved == file.resolved || same_file::is_same_file(&other.resolved, &file.resolved).unwrap_or(false)
        };
        if self.claimed.iter().any(is_same) {
            return Err(file.refusal("another output is the same file; give each a name of its own"));
        }
        self.check(&file)?;
        tempfile::tempfile_in(file.folder())
            .map_err(|cause| file.refusal(&format!("its directory takes no new file: {}", cause.kind())))?;
        self.claimed.push(file.clone());
        Ok(file)
    }

    pub fn fill(&mut self, file: OutputFile, content: impl Into<Vec<u8>>) {
        let content = content.into();
        self.fill_by(file, move |draft| draft.write_all(&content));
    }

    /// The same for a content that is too large to hold twice.
    pub fn fill_by(&mut self, file: OutputFile, write: impl Fn(&mut BufWriter<File>) -> io::Result<()> + 'static) {
        self.contents.push((file, Box::new(write)));
    }

    /// Writes every file. An interrupt takes effect once the drafts are gone or all in place.
    pub fn commit(self) -> Result<()> {
        let Some((first, _)) = self.contents.first() else { return Ok(()) };
        // The work may have read more files since the claims.
        self.contents.iter().try_for_each(|(file, _)| self.check(file))?;
        let deferral = Deferral::begin();
        let drafts = self.contents.iter().map(|(file, content)| file.draft(content).map_err(|it| file.error(it)));
        let drafts: Vec<_> = drafts.try_collect()?;
        if deferral.is_interrupted() {
            return Err(first.error(io::ErrorKind::Interrupted.into()));
        }
        for (draft, (file, _)) in drafts.into_iter().zip(&self.contents) {
            draft.persist(&file.resolved).map_err(|cause| file.error(cause.error))?;
            // Some systems cannot sync a folder. After a crash they have the old file or the new one, whole.
            let _ = File::open(file.folder()).and_then(|folder| folder.sync_all());
        }
        Ok(())
    }

    fn check(&self, file: &OutputFile) -> Result<()> {
        let Ok(existing) = file.resolved.metadata() else { return Ok(()) };
        if !existing.is_file() {
            return Err(file.refusal("it is a directory, a pipe or a device"));
        }
        match Handle::from_path(&file.resolved) {
            Ok(it) if self.inputs.holds(&it) => Err(file.refusal("it is also an input; give the output another name")),
            Ok(it) if Handle::stdout().is_ok_and(|stdout| stdout == it) => Err(file.refusal(TAKEN)),
            _ if existing.permissions().readonly() => Err(file.refusal("it is read-only")),
            _ => match file.product.objection(&file.resolved).map_err(|cause| file.error(cause))? {
                Some(objection) => Err(file.refusal(&objection)),
                None => Ok(()),
            },
        }
    }
}

const TAKEN: &str = "standard output takes what the command prints; name a file of its own";

impl OutputFile {
    fn error(&self, cause: io::Error) -> Error {
        Fault::Write(cause).at(&self.path)
    }

    fn refusal(&self, cause: &str) -> Error {
        self.error(io::Error::other(cause))
    }

    /// A synced temporary file beside this one, with its permissions if it exists, or else those of any new file.
    fn draft(&self, content: &Content) -> io::Result<TempPath> {
        let draft =
            tempfile::Builder::new().prefix(".fusewright-").make_in(self.folder(), |it| File::create_new(it))?;
        let (file, path) = draft.into_parts();
        if let Ok(existing) = self.resolved.metadata() {
            file.set_permissions(existing.permissions())?;
        }
        let mut file = BufWriter::new(file);
        content(&mut file)?;
        file.into_inner()?.sync_all().map(|()| path)
    }

    fn folder(&self) -> &Path {
        self.resolved.parent().unwrap_or(&self.resolved)
    }
}

/// The one spelling of a file that may not exist yet, and of the end of a link that leads to such a file.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    if path.as_os_str() == "-" || path.as_os_str() == "/dev/stdout" {
        return Err(io::Error::other(TAKEN));
    }
    let mut path = path.to_owned();
    loop {
        // A loop of links is another error than this one.
        match path.canonicalize() {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
            found => return found,
        }
        let Ok(target) = fs::read_link(&path) else { break };
        path.set_file_name(target);
    }
    let name = path.file_name().filter(|_| !path.to_string_lossy().ends_with(path::is_separator));
    let folder = path.with_file_name(".").canonicalize().ok();
    folder.zip(name).map(|(folder, name)| folder.join(name)).ok_or(io::Error::other("its directory does not exist"))
}
