//! The `[measured]` tables, in which `calibrate` records what it fitted a chip to. Those of an emitter's code lie
//! under its name, as in `[measured.triton.latency]`.

use fusewright_kernel::{Codegen, Evidence, Quantity, Spread};
use itertools::iproduct;
use strum::IntoEnumIterator;

use super::Fields;

pub(super) const TABLE: &str = "measured";

pub(crate) fn read_evidence(fields: &mut Fields) -> Vec<Evidence> {
    let mut all = Vec::new();
    for (codegen, quantity) in iproduct!(std::iter::once(None).chain(Codegen::iter().map(Some)), Quantity::iter()) {
        let table = codegen.map_or(format!("{TABLE}.{quantity}"), |it| format!("{TABLE}.{}.{quantity}", it.table()));
        for subject in fields.names_under(&table) {
            let key = |field: &str| format!("{table}.{subject}.{field}");
            let (kinds, rows) = (fields.lines(&key("kinds")), fields.count(&key("rows")));
            let error = fields.has(&key("error")).then(|| fields.interval(&key("error"), -0.999..=1e6));
            let held_out = error.map(|error| Spread { low: *error.start(), high: *error.end() });
            let mut evidence = Evidence::new(quantity, subject, kinds, rows, held_out);
            evidence.codegen = codegen;
            all.push(evidence);
        }
    }
    all
}
