//! Finds imported files on disk.

use std::io;
use std::path::{Path, PathBuf};

use fusewright_lang::dsl::{Imported, Imports};
use indexmap::IndexMap;

use super::texts::Texts;
use crate::file::{self, Input, Kind};

/// The files of one program. Each keeps the path by which it was first reached, under its canonical one.
pub struct Files {
    paths: IndexMap<PathBuf, PathBuf>,
    /// What was imported.
    pub texts: Texts,
}

impl Files {
    pub fn starting_at(root: &Path) -> Self {
        // A stream has no canonical path.
        let canonical = root.canonicalize().unwrap_or_else(|_| root.to_owned());
        Self { paths: IndexMap::from([(canonical, root.to_owned())]), texts: Texts::default() }
    }

    pub fn into_paths(self) -> Vec<PathBuf> {
        self.paths.into_values().collect()
    }

    fn read(&mut self, importer: &str, relative: &str) -> io::Result<Imported> {
        // A name may have lost bytes that are not UTF-8, which the path still has.
        let importing =
            self.paths.values().find(|path| path.to_string_lossy() == importer).ok_or(io::ErrorKind::NotFound)?;
        let path = file::beside(importing, relative);
        let path = self.paths.entry(path.canonicalize()?).or_insert(path);
        let input = Input::named_by_another(path)?;
        if let Some((found, remedy)) = input.kind.filter(|&kind| kind != Kind::Program).map(Kind::words) {
            return Err(io::Error::other(format!("it is {found}; {remedy}")));
        }
        let content = input.bytes()?;
        self.texts.keep_import(importer, relative, path, &content);
        Ok(Imported { name: path.to_string_lossy().into_owned(), text: file::decode(&content) })
    }
}

impl Imports for Files {
    fn resolve(&mut self, importer: &str, path: &str) -> Result<Imported, String> {
        self.read(importer, path).map_err(|cause| cause.to_string())
    }
}
