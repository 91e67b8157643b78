//! The names of the built-in rules that choose kernels.

use crate::Pass;

pub(super) const GLUE_CHAINS: &str = "glue-chains";
pub(super) const PRIORITY_FUSION: &str = "priority-fusion";
pub(super) const ABSORB_PRODUCER: &str = "absorb-producer";
pub(super) const CHANGE_LAYOUT: &str = "change-layout";
pub(super) const ONLINE_REDUCTION: &str = "online-reduction";
pub(super) const SKIP_MASKED_TILES: &str = "skip-masked-tiles";
pub(super) const MERGE_OUTPUTS: &str = "merge-outputs";

pub(crate) const BUILT_IN_RULES: [(&str, Pass); 7] = [
    (GLUE_CHAINS, Pass::Fuse),
    (PRIORITY_FUSION, Pass::Fuse),
    (ABSORB_PRODUCER, Pass::Fuse),
    (CHANGE_LAYOUT, Pass::Fuse),
    (ONLINE_REDUCTION, Pass::Tile),
    (SKIP_MASKED_TILES, Pass::Tile),
    (MERGE_OUTPUTS, Pass::Merge),
];
