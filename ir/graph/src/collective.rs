//! Operations among the devices that run one program together.

/// How data moves within a group of devices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::IntoStaticStr, strum::EnumIter)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Pattern {
    /// Each gets the combination of all their tensors.
    AllReduce,
    /// Each gets all their tensors, joined.
    AllGather,
    /// Each gets its own part of the combination.
    ReduceScatter,
    /// Each gets its own part of every one's tensor.
    AllToAll,
    /// Each gets one other's tensor.
    Permute,
}
