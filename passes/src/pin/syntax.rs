//! How a pin is written. Its value is spelt as reports print it, so that one can be pasted back.

use std::fmt;
use std::str::FromStr;

use fusewright_kernel::{OrderKind, Tile};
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
    Warps(u8),
    Stages(u8),
    Split(usize),
    Persistent(bool),
    Order(OrderKind),
    /// Those of the largest input and of the result.
    Layout([AxisOrder; 2]),
}

impl Pin {
    /// The same choice for the kernels of another name or glob.
    #[must_use]
    pub fn for_kernel(&self, kernels: &str) -> Self {
        Self { kernels: kernels.to_owned(), choice: self.choice.clone() }
    }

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
            "warps" => {
                let warps = value.trim().parse().ok().filter(|&it: &u8| it.is_power_of_two() && it <= 16);
                Choice::Warps(warps.ok_or("a block has 1, 2, 4, 8 or 16 warps")?)
            }
            "stages" => {
                let stages = value.trim().parse().ok().filter(|it| (1..=16).contains(it));
                Choice::Stages(stages.ok_or("a pipeline has from 1 to 16 stages")?)
            }
            "split" => {
                let parts = value.trim().parse().ok().filter(|it| (1..=1 << 16).contains(it));
                Choice::Split(parts.ok_or("a fold is split into from 1 to 65,536 parts, and 1 is no split")?)
            }
            "persistent" => Choice::Persistent(value.trim().parse().map_err(|_| "it is `true` or `false`")?),
            "order" => {
                Choice::Order(OrderKind::named(value.trim()).ok_or("it is `row-major`, `grouped` or `longest-first`")?)
            }
            "layout" => {
                let (input, result) = value.split_once("to").unwrap_or((value, value));
                Choice::Layout([input.parse()?, result.parse()?])
            }
            _ => {
                return Err(
                    "the key must be `tile`, `warps`, `stages`, `split`, `order`, `persistent`, `dataflow` or `layout`"
                        .to_owned(),
                );
            }
        };
        Ok(Self { kernels: kernels.to_owned(), choice })
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.choice {
            Choice::Tile(tile) => write!(f, "{}:tile={tile}", self.kernels),
            Choice::Dataflow(dataflow) => write!(f, "{}:dataflow={dataflow}", self.kernels),
            Choice::Warps(warps) => write!(f, "{}:warps={warps}", self.kernels),
            Choice::Stages(stages) => write!(f, "{}:stages={stages}", self.kernels),
            Choice::Split(parts) => write!(f, "{}:split={parts}", self.kernels),
            Choice::Persistent(is_so) => write!(f, "{}:persistent={is_so}", self.kernels),
            Choice::Order(order) => write!(f, "{}:order={}", self.kernels, order.name()),
            Choice::Layout(orders) => write!(f, "{}:layout={}", self.kernels, orders.iter().dedup().format(" to ")),
        }
    }
}
