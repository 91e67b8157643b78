//! Choosing a chip.

use std::path::{self, Path};

use crate::{Chip, Fault, Result, file};

/// A built-in chip by name, or the user's own from a TOML file, with some fields overridden as `(key, value)`.
pub fn load_chip(name_or_path: &str, overrides: &[(String, String)]) -> Result<Chip> {
    let path = Path::new(name_or_path);
    let text = if file::has_extension(path, "toml") || name_or_path.contains(path::is_separator) {
        file::decode(&file::read(path).map_err(|cause| Fault::Read(cause).at(path))?)
    } else {
        Chip::builtin_text(name_or_path)?.to_owned()
    };
    Ok(Chip::parse(name_or_path, &text, overrides)?)
}
