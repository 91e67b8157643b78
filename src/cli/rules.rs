//! `fusewright rules`

use std::path::PathBuf;

use clap::Args;
use itertools::Itertools;
use serde::Serialize;

use super::{help, text};
use crate::{Registry, Result, load_rules};

/// Lists the rules, each of which --disable-rule switches off
#[derive(Args)]
#[command(after_help = help::examples(&[
    "rules --rules examples/rules/identities.rules",
    "compile examples/attention.fw --disable-rule online-reduction --stats",
]))]
pub struct Rules {
    /// Also tries and lists the rewrites in a file; repeatable
    #[arg(long = "rules", value_name = "FILE")]
    files: Vec<PathBuf>,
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
        let mut rules = registry.options().rules;
        self.files.iter().try_for_each(|path| load_rules(path, &mut rules))?;
        let entries =
            rules.list().into_iter().map(|rule| Entry { name: rule.name, pass: rule.pass.to_string() }).collect_vec();
        if self.json {
            return Ok(text::json(&entries));
        }
        let rows = entries.into_iter().map(|Entry { name, pass }| [name, pass]);
        Ok(text::table([["name", "pass"].map(str::to_owned)].into_iter().chain(rows)).trim_fmt())
    }
}
