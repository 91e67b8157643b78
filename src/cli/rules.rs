//! `fusewright rules`

use clap::Args;
use itertools::Itertools;
use serde::Serialize;

use super::text;
use crate::{Registry, Result};

/// Lists the rules, each of which --disable-rule switches off
#[derive(Args)]
#[command(after_help = "Example: fusewright compile examples/attention.fw --disable-rule online-reduction --stats")]
pub struct Rules {
    /// Prints the list as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Entry {
    name: String,
    pass: String,
}

impl Rules {
    pub fn execute(self, registry: &Registry) -> Result<String> {
        let rules = registry.options().rules.list().into_iter();
        let entries = rules.map(|rule| Entry { name: rule.name, pass: rule.pass.to_string() }).collect_vec();
        if self.json {
            return Ok(text::json(&entries));
        }
        let rows = entries.into_iter().map(|Entry { name, pass }| [name, pass]);
        Ok(text::table([["name", "pass"].map(str::to_owned)].into_iter().chain(rows)).trim_fmt())
    }
}
