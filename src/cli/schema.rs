//! `fusewright schema`

use clap::{Args, ValueEnum};
use schemars::generate::SchemaSettings;

use super::{help, text};
use crate::{Chip, Registry, Report};

/// Prints the JSON Schema of the report, or of a chip file
#[derive(Args)]
#[command(after_help = help::examples(&["schema report > report.schema.json"]))]
pub struct Schema {
    /// What it describes
    subject: Subject,
}

#[derive(Clone, Copy, ValueEnum)]
enum Subject {
    /// What `compile --json` prints
    Report,
    /// A chip's TOML file
    Chip,
}

impl Schema {
    pub fn execute(self, registry: &Registry) -> String {
        match self.subject {
            Subject::Report => {
                let generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
                text::json(&generator.into_root_schema_for::<Report>())
            }
            Subject::Chip => text::json(&Chip::json_schema(registry.families())),
        }
    }
}
