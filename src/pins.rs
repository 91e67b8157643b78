//! Files of pins: one to a line, as `--pin` takes it, with comments from `#`.

use std::path::Path;

use crate::file::{self, Wanted};
use crate::{Fault, Pin, Result};

/// The pins of a file, such as one that `fusewright bench --tune` wrote.
pub fn load_pins(path: impl AsRef<Path>) -> Result<Vec<Pin>> {
    let path = path.as_ref();
    file::parse_text(path, Wanted("a file of pins", &[]), |text| {
        let lines = (1..).zip(text.lines().map(|line| line.split('#').next().unwrap_or_default().trim()));
        let pin = |(line, text): (usize, &str)| text.parse().map_err(|problem| Fault::Row { line, problem }.at(path));
        lines.filter(|(_, text)| !text.is_empty()).map(pin).collect()
    })
}
