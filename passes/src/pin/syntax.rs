//! How a pin is written. Its value is spelt as reports print it, so that one can be pasted back.

use std::fmt;
use std::str::FromStr;

use fusewright_kernel::Tile;
use fusewright_schedule::AxisOrder;
use itertools::Itertools;

/// Fixes one choice of some kernels. It reads and prints as `dot_0:tile=128x256/64`, `*:dataflow=weight-stationary`
/// or `conv_*:layout=[0,2,3,1]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pin {
    /// A name from the report without pins, in which `*` is any text and `?` any one character.
    pub(crate) kernels: String,
    pub(crate) choice: Choice,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Choice {
    Tile(Tile),
    Dataflow(String),
    /// Those of the largest input and of the result.
    Layout([AxisOrder; 2]),
}

impl Pin {
    pub(super) fn is_glob(&self) -> bool {
        self.kernels.contains(['*', '?'])
    }
}

impl FromStr for Pin {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.split_once(':').and_then(|(kernels, choice)| Some((kernels.trim(), choice.split_once('=')?)));
        let (kernels, (key, value)) = parts.ok_or("expected KERNEL:KEY=VALUE, as in `dot_0:tile=128x256/64`")?;
        let choice = match key.trim() {
            "tile" => Choice::Tile(value.parse()?),
            "dataflow" => Choice::Dataflow(value.trim().to_ascii_lowercase()),
            "layout" => {
                let (input, result) = value.split_once("to").unwrap_or((value, value));
                Choice::Layout([input.parse()?, result.parse()?])
            }
            _ => return Err("the key must be `tile`, `dataflow` or `layout`".to_owned()),
        };
        Ok(Self { kernels: kernels.to_owned(), choice })
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.choice {
            Choice::Tile(tile) => write!(f, "{}:tile={tile}", self.kernels),
            Choice::Dataflow(dataflow) => write!(f, "{}:dataflow={dataflow}", self.kernels),
            Choice::Layout(orders) => write!(f, "{}:layout={}", self.kernels, orders.iter().dedup().format(" to ")),
        }
    }
}
