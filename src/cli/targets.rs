//! `fusewright targets`

use clap::Args;
use fusewright::Chip;
use itertools::Itertools;
use serde::Serialize;

use crate::{Result, text};

/// Lists the built-in chips, or prints one's TOML file to copy and edit
#[derive(Args)]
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
    description: String,
}

impl Targets {
    pub fn execute(self) -> Result<String> {
        let entries: Vec<_> = match &self.name {
            Some(name) if !self.json => return Ok(Chip::builtin_text(name)?.to_owned()),
            Some(name) => vec![Entry::new(name)?],
            None => Chip::builtin_names().map(Entry::new).try_collect()?,
        };
        if self.json {
            return Ok(text::json(&entries));
        }
        let rows = entries.into_iter().map(|Entry { name, family, calibrated, description }| {
            [name, family, if calibrated { "yes" } else { "no" }.to_owned(), description]
        });
        let header = ["name", "family", "calibrated", "description"].map(str::to_owned);
        Ok(text::table([header].into_iter().chain(rows)).trim_fmt())
    }
}

impl Entry {
    fn new(name: &str) -> Result<Self> {
        let chip = Chip::builtin(name)?;
        Ok(Self {
            name: chip.name().to_owned(),
            family: chip.family().to_string(),
            calibrated: chip.calibrated(),
            description: chip.description().to_owned(),
        })
    }
}
