//! How reports and pins spell a kernel's layouts.

use std::fmt;
use std::str::FromStr;

use fusewright_graph::Dims;
use fusewright_kernel::{Body, BufferKind};
use itertools::Itertools;

const AS_WRITTEN: &str = "as written";

/// A tensor's axes, outermost first. None if they lie as written, whatever their number.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AxisOrder(pub Option<Dims>);

/// The buffers whose layouts stand for a kernel's: its largest input, and its last result.
pub fn telling_buffers(body: &Body) -> [Option<usize>; 2] {
    let mut activations = body.buffers().iter().positions(|buffer| buffer.kind == BufferKind::Activation).rev();
    let result = activations.next();
    [activations.max_by_key(|&buffer| body.buffers()[buffer].ty.bytes()), result]
}

impl AxisOrder {
    /// The spelling of these axes.
    pub fn new(order: &[usize]) -> Self {
        Self((!order.is_sorted()).then(|| order.into()))
    }
}

impl FromStr for AxisOrder {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.replace('-', " ") == AS_WRITTEN {
            return Ok(Self(None));
        }
        let axes: Option<Dims> = text.trim_matches(['[', ']']).split(',').map(|it| it.trim().parse().ok()).collect();
        let order = axes.filter(|axes| axes.iter().copied().sorted().eq(0..axes.len()));
        Ok(Self::new(&order.ok_or("a layout is `as written`, or names each axis once, as in `[0,2,3,1]`")?))
    }
}

impl fmt::Display for AxisOrder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(order) => write!(f, "[{}]", order.iter().format(",")),
            None => f.write_str(AS_WRITTEN),
        }
    }
}
