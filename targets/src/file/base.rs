//! A file that names a `base` takes from it the fields that it lacks.

use indexmap::IndexSet;

use super::entries::{Entry, Layer, Value, entries};
use super::{ChipError, Fields, evidence, figure_of};
use crate::Chip;

/// What speaks of the base alone. Its measurements say nothing of a chip that differs from it.
const NOT_INHERITED: [&str; 3] = ["name", "description", evidence::TABLE];

/// Files of format 1 may describe a Xeon in the `gpu` family's figures, which have no counterparts in the `cpu` family.
const XEON_AS_GPU: &str = include_str!("../../chips/bases/xeon-8480-as-gpu.toml");
const GPU_TABLES: [&str; 5] = ["l2", "sm", "tensor", "batched", "triton"];

impl Fields {
    /// An inherited figure keeps its source but not its range, since a fit could not be written back to it.
    pub(crate) fn inherit(&mut self, key: &str) -> Result<(), ChipError> {
        let name = self.text(key);
        self.check()?;
        let place = self.entry(key).map(|entry| entry.place.clone());
        let text = Chip::builtin_text(&name).map_err(|unknown| ChipError { place, ..unknown })?;
        let is_gpu = |(key, entry): (&String, &Entry)| {
            let table = key.split('.').next().unwrap_or_default();
            GPU_TABLES.contains(&table)
                || key == "family" && !matches!(&entry.value, Value::Text(it) if it.eq_ignore_ascii_case("cpu"))
        };
        let is_xeon = Chip::standard_name(&name) == "xeon-8480";
        let text = if is_xeon && self.entries.iter().any(is_gpu) { XEON_AS_GPU } else { text };
        let figure = |key: &str| figure_of(key).unwrap_or(key).to_owned();
        let own: IndexSet<_> = self.entries.keys().map(|key| figure(key)).collect();
        let inherited = entries(&name, text, &[])?.into_iter().filter(|(key, _)| {
            let table = key.split('.').next().unwrap_or_default();
            !NOT_INHERITED.contains(&table) && !key.ends_with(".range") && !own.contains(&figure(key))
        });
        self.entries.extend(inherited.map(|(key, entry)| (key, Entry { layer: Layer::Base, ..entry })));
        Ok(())
    }
}
