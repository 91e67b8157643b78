//! A file that names a `base` takes from it the fields that it lacks.

use indexmap::IndexSet;

use super::entries::{Entry, Layer, entries};
use super::{ChipError, Fields, evidence, figure_of};
use crate::Chip;

/// What speaks of the base alone. Its measurements say nothing of a chip that differs from it.
const NOT_INHERITED: [&str; 3] = ["name", "description", evidence::TABLE];

impl Fields {
    /// An inherited figure keeps its source but not its range, since a fit could not be written back to it.
    pub(crate) fn inherit(&mut self, key: &str) -> Result<(), ChipError> {
        let name = self.text(key);
        self.check()?;
        let place = self.entry(key).map(|entry| entry.place.clone());
        let text = Chip::builtin_text(&name).map_err(|unknown| ChipError { place, ..unknown })?;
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
