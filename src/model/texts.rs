//! The text of a program's files as it was read, so that a page can quote it, and the program can be read at
//! other dims, even if the files have changed since.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use fusewright_lang::dsl::{Imported, Imports};
use indexmap::IndexMap;
use itertools::Itertools;

use crate::file::{self, Kind};

/// A larger text is mostly weights, and is not worth holding.
const LIMIT_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, Default)]
pub struct Texts {
    by_path: IndexMap<PathBuf, Arc<str>>,
    /// By the name of an importing file and the path that it writes, the file that was found.
    imports: IndexMap<[String; 2], PathBuf>,
}

impl Texts {
    pub fn keep(&mut self, path: &Path, content: &[u8]) {
        if content.len() <= LIMIT_BYTES && !matches!(Kind::of(content), Some(Kind::Onnx | Kind::Binary)) {
            self.by_path.entry(path.to_owned()).or_insert_with(|| file::decode(content).into());
        }
    }

    pub fn append(&mut self, later: Self) {
        self.by_path.extend(later.by_path);
        self.imports.extend(later.imports);
    }

    pub fn keep_import(&mut self, importer: &str, written: &str, found: &Path, content: &[u8]) {
        self.keep(found, content);
        self.imports.insert([importer, written].map(str::to_owned), found.to_owned());
    }

    pub fn of(&self, path: &Path) -> Option<&str> {
        self.by_path.get(path).map(|text| &**text)
    }

    /// Each text under the name that sources know it by. A source has no folder, so namesakes are left out.
    pub fn by_name(&self) -> impl Iterator<Item = (String, &str)> {
        let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let uses = self.by_path.keys().counts_by(|path| name(path));
        self.by_path.iter().map(move |(path, text)| (name(path), &**text)).filter(move |(name, _)| uses[name] == 1)
    }
}

impl Imports for &Texts {
    fn resolve(&mut self, importer: &str, path: &str) -> Result<Imported, String> {
        let found = self.imports.get(&[importer, path].map(str::to_owned));
        let (found, text) = found.and_then(|it| Some((it, self.of(it)?))).ok_or("its text was not kept")?;
        Ok(Imported { name: found.to_string_lossy().into_owned(), text: text.to_owned() })
    }
}
