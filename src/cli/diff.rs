//! `fusewright diff`

use std::path::PathBuf;

use clap::Args;
use serde::Serialize;

use super::{Outcome, Result, help, text};
use crate::diff::{Diff as Found, Limit, Saved};
use crate::render::screen::diff::Screen;

const NOTE: &str = "The exit status is 3 if a total grew by more than its limit.";

/// Compares two JSON reports kernel by kernel, and can fail on a regression
#[derive(Args)]
#[command(after_help = format!("{NOTE}\n\n{}", help::examples(&[
    "compile examples/mlp.fw --fusion none --json > before.json",
    "compile examples/mlp.fw --json > after.json",
    "diff before.json after.json --fail-above 2% --fail-above energy=5%",
])))]
pub struct Diff {
    /// What `compile --json` or `compare --json` printed before
    old: PathBuf,
    /// What it printed after
    new: PathBuf,
    /// Fails if the latency, or the `energy`, `traffic`, `kernels` or `memory`, grew by more; repeatable
    #[arg(long = "fail-above", value_name = "[MEASURE=]N%")]
    limits: Vec<Limit>,
    /// Lists every change in full
    #[arg(long, conflicts_with = "json")]
    all: bool,
    /// Prints the differences as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Judged<'a> {
    #[serde(flatten)]
    diff: &'a Found,
    regressions: &'a [String],
}

impl Diff {
    pub fn execute(self) -> Result<Outcome> {
        let diff = Found::new(&Saved::read(&self.old)?, &Saved::read(&self.new)?)?;
        let regressions = diff.regressions(&self.limits);
        let screen = Screen { files: [&self.old, &self.new], in_full: self.all };
        let text = if self.json {
            text::json(&Judged { diff: &diff, regressions: &regressions })
        } else {
            screen.render(&diff)
        };
        Ok(Outcome { text, regressions })
    }
}
