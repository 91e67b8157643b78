//! `fusewright targets`

use clap::Args;
use itertools::Itertools;
use serde::Serialize;

use super::{Result, help, text};
use crate::{Registry, Target};

/// Lists the built-in chips, or prints one's TOML file to copy and edit
#[derive(Args)]
#[command(after_help = help::examples(&[
    "targets",
    "targets h100 > mine.toml",
    "compile examples/mlp.fw -t mine.toml",
]))]
pub struct Targets {
    /// The chip whose file to print
    name: Option<String>,
    /// Prints the list as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Entry {
    name: String,
    family: String,
    calibrated: bool,
    /// The quantities that it was fitted to.
    measured: Vec<String>,
    description: String,
}

impl Targets {
    pub fn execute(self, registry: &Registry) -> Result<String> {
        let entries: Vec<_> = match &self.name {
            Some(name) if !self.json => return Ok(registry.chip_text(name)?.to_owned()),
            Some(name) => vec![Entry::new(registry, name)?],
            None => registry.chip_names().map(|name| Entry::new(registry, name)).try_collect()?,
        };
        if self.json {
            return Ok(text::json(&entries));
        }
        let rows = entries.into_iter().map(|Entry { name, family, calibrated, measured, description }| {
            let basis =
                if calibrated { format!("calibrated: {}", measured.join(", ")) } else { "datasheet-only".to_owned() };
            [name, family, basis, description]
        });
        let header = ["name", "family", "trust", "description"].map(str::to_owned);
        Ok(text::table([header].into_iter().chain(rows)).trim_fmt())
    }
}

impl Entry {
    fn new(registry: &Registry, name: &str) -> Result<Self> {
        let chip = registry.chip(name, &[])?;
        Ok(Self {
            name: chip.name().to_owned(),
            family: chip.family().to_string(),
            calibrated: chip.calibrated(),
            measured: chip
                .evidence()
                .iter()
                .filter(|it| it.codegen.is_none())
                .map(|evidence| evidence.quantity.to_string())
                .dedup()
                .collect(),
            description: chip.description().to_owned(),
        })
    }
}
