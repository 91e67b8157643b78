//! How a partitioned program's whole arguments and results lie on its devices.

use fusewright_graph::TensorType;

/// The shardings of a program whose graph is that of one device.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Partition {
    /// The devices that run it.
    pub devices: usize,
    /// One for each parameter.
    pub parameters: Vec<Sharding>,
    /// One for each output.
    pub outputs: Vec<Sharding>,
}

/// The cuts that make one device's shard of a tensor, in the order in which they are made. With none, each has it all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sharding(pub Vec<Cut>);

/// Divides an axis of a tensor along an axis of a mesh.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cut {
    /// The tensor's axis.
    pub axis: usize,
    /// The number of equal parts.
    pub parts: usize,
    /// The difference between the numbers of the devices that hold neighbouring parts.
    pub stride: usize,
}

impl Sharding {
    /// The type of the tensor that has such shards.
    pub fn whole(&self, shard: &TensorType) -> TensorType {
        let mut whole = shard.clone();
        self.0.iter().for_each(|cut| whole.shape[cut.axis] = whole.shape[cut.axis].saturating_mul(cut.parts));
        whole
    }
}

impl Cut {
    /// Which part a device holds.
    pub fn part(&self, device: usize) -> usize {
        device / self.stride % self.parts
    }
}
