//! The text of a program's files as it was read, so that a page can quote it even if they have changed since.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;

use crate::file::{self, Kind};

/// A larger text is mostly weights, and is not worth holding.
const LIMIT_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, Default)]
pub struct Texts(IndexMap<PathBuf, Arc<str>>);

impl Texts {
    pub fn keep(&mut self, path: &Path, content: &[u8]) {
        if content.len() <= LIMIT_BYTES && !matches!(Kind::of(content), Some(Kind::Onnx | Kind::Binary)) {
            self.0.entry(path.to_owned()).or_insert_with(|| file::decode(content).into());
        }
    }

    pub fn append(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    /// Each text under the name that sources know it by. A source has no folder, so namesakes are left out.
    pub fn by_name(&self) -> impl Iterator<Item = (String, &str)> {
        let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let uses = self.0.keys().counts_by(|path| name(path));
        self.0.iter().map(move |(path, text)| (name(path), &**text)).filter(move |(name, _)| uses[name] == 1)
    }
}
