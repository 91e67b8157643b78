//! The `[measured]` tables, in which `calibrate` records what it fitted a chip to.

use fusewright_kernel::{Evidence, Quantity, Spread};
use strum::IntoEnumIterator;

use super::Fields;

pub(super) const TABLE: &str = "measured";

pub(crate) fn read_evidence(fields: &mut Fields) -> Vec<Evidence> {
    let mut all = Vec::new();
    for quantity in Quantity::iter() {
        for subject in fields.names_under(&format!("{TABLE}.{quantity}")) {
            let key = |field: &str| format!("{TABLE}.{quantity}.{subject}.{field}");
            let (kinds, rows) = (fields.lines(&key("kinds")), fields.count(&key("rows")));
            let error = fields.has(&key("error")).then(|| fields.interval(&key("error"), -0.999..=1e6));
            let held_out = error.map(|error| Spread { low: *error.start(), high: *error.end() });
            all.push(Evidence::new(quantity, subject, kinds, rows, held_out));
        }
    }
    all
}
