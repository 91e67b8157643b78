//! `--html`, which several commands share.

use std::path::PathBuf;

use clap::Args;

use super::Result;
use super::output::{OutputFile, Outputs};
use super::product::Product;

/// Whether to write a page.
#[derive(Args)]
pub struct Page {
    /// Also writes the result as a web page with charts: one file that loads nothing. It quotes the program's source
    #[arg(long, value_name = "OUT")]
    html: Option<PathBuf>,
}

impl Page {
    pub fn claim(&self, outputs: &mut Outputs) -> Result<Option<OutputFile>> {
        self.html.as_deref().map(|path| outputs.claim(path, Product::Page)).transpose()
    }
}
