//! Kernels that do the same work under the same schedule, which every view of a report lists as one.

use indexmap::IndexMap;
use itertools::Itertools;

use super::Kernel;

/// Some kernels of one class. There is at least one.
pub(crate) struct Class<'a> {
    /// Each with its position in the report, in the order of launch.
    pub members: Vec<(usize, &'a Kernel)>,
    /// What they add to the latency of a run.
    pub total_s: f64,
}

impl<'a> Class<'a> {
    /// Groups kernels that come with their positions. The dearest class is the first.
    pub fn group(kernels: impl IntoIterator<Item = (usize, &'a Kernel)>) -> Vec<Self> {
        let mut classes = IndexMap::new();
        for (position, kernel) in kernels {
            let class = classes.entry(kernel.class).or_insert(Self { members: Vec::new(), total_s: 0.0 });
            class.members.push((position, kernel));
            class.total_s += kernel.total_s();
        }
        classes.into_values().sorted_by(|a, b| b.total_s.total_cmp(&a.total_s)).collect()
    }

    pub fn first(&self) -> &'a Kernel {
        self.members[0].1
    }

    pub fn kernels(&self) -> impl Iterator<Item = &'a Kernel> {
        self.members.iter().map(|&(_, kernel)| kernel)
    }

    pub fn launches(&self) -> u128 {
        self.kernels().map(|kernel| u128::from(kernel.count)).sum()
    }
}
