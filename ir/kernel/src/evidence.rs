//! What a chip's estimates have been checked against.

use crate::Codegen;

/// Measurements of one op or of whole models, to which a chip was fitted.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Evidence {
    /// What was measured.
    pub quantity: Quantity,
    /// The code that was measured, unless it is the chip's [usual one](crate::Target::codegen).
    pub codegen: Option<Codegen>,
    /// The op, or `model`.
    pub subject: String,
    /// The kinds of kernel that took a fair share of the rows' time, such as `16-bit matmul`.
    pub kinds: Vec<String>,
    /// The number of measurements.
    pub rows: usize,
    /// The error on rows that the fit did not see, unless there were too few to say.
    pub held_out: Option<Spread>,
}

/// What can be measured of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "lowercase")]
pub enum Quantity {
    /// Its time.
    Latency,
    /// Its energy.
    Energy,
}

/// The range that holds four errors in five. An error is the estimate over the measurement, less 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    /// The 10th percentile.
    pub low: f64,
    /// The 90th percentile.
    pub high: f64,
}

impl Evidence {
    /// No range comes from fewer held-out rows than this.
    pub const FEWEST_ROWS: usize = 10;

    /// Evidence with its held-out error, which is dropped if there are too few rows.
    #[doc(hidden)]
    pub fn new(quantity: Quantity, subject: String, kinds: Vec<String>, rows: usize, held_out: Option<Spread>) -> Self {
        Self { quantity, codegen: None, subject, kinds, rows, held_out: held_out.filter(|_| rows >= Self::FEWEST_ROWS) }
    }
}
