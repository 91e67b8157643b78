//! What a calibration may claim: the kinds of kernel that its rows measured, and the held-out error on them.

use fusewright_kernel::{Evidence, Quantity};
use indexmap::IndexMap;
use itertools::Itertools;

use super::errors::spread;
use super::study::Scheduled;
use super::{GroupErrors, Measurement};
use crate::study::measurements::Group;

/// A kind of kernel counts as measured by rows in which it takes this share of the time, on average. That leaves out
/// what is incidental, such as the odd attention so small that it is a plain product.
const FAIR_SHARE: f64 = 0.15;

/// One measured value.
struct Witness<'a> {
    kin: String,
    shares: &'a IndexMap<String, f64>,
    held_out_error: Option<f64>,
}

/// Pools the groups of each quantity and op. `held_out` has an item for each group, or none at all.
pub(super) fn evidence(
    groups: &[Group],
    rows: &[&Measurement],
    schedules: &[Scheduled],
    held_out: &[GroupErrors],
) -> Vec<Evidence> {
    let mut pools = IndexMap::<(Quantity, &str), (Vec<String>, Vec<Witness<'_>>)>::new();
    for (position, group) in groups.iter().enumerate() {
        let witness = |(member, &(row, _)): (usize, &(usize, f64))| Witness {
            kin: rows[row].kin(),
            shares: &schedules[row].shares,
            held_out_error: held_out.get(position).map(|errors| errors.rows[member].error),
        };
        let members = group.members.iter().enumerate().map(witness).collect_vec();
        let (kinds, witnesses) = pools.entry((group.key.quantity, &group.key.op)).or_default();
        kinds.extend(main_kinds(&members));
        witnesses.extend(members);
    }
    pools.sort_keys();
    pools
        .into_iter()
        .flat_map(|((quantity, op), (kinds, witnesses))| of_pool(quantity, op, kinds, &witnesses))
        .collect()
}

/// A kind that few rows measured does not borrow the range of one that many did, so it gets an entry of its own.
fn of_pool(quantity: Quantity, op: &str, kinds: Vec<String>, witnesses: &[Witness<'_>]) -> Vec<Evidence> {
    let of_kinds = |kinds: &[String]| {
        witnesses.iter().filter(|it| kinds.iter().any(|kind| it.share(kind) >= FAIR_SHARE)).collect_vec()
    };
    let ranged = |kinds: Vec<String>, witnesses: Vec<&Witness<'_>>| {
        let errors: Option<Vec<f64>> = witnesses.iter().map(|it| it.held_out_error).collect();
        // Repeats of one shape or network say nothing of how errors vary.
        let errors = errors.filter(|_| !witnesses.iter().map(|it| &it.kin).all_equal());
        Evidence::new(quantity, op.to_owned(), kinds, witnesses.len(), errors.map(|it| spread(it.into_iter())))
    };
    let is_common = |kind: &String| of_kinds(std::slice::from_ref(kind)).len() >= Evidence::FEWEST_ROWS;
    let (common, rare): (Vec<_>, Vec<_>) = kinds.into_iter().sorted().dedup().partition(is_common);
    if common.is_empty() || rare.is_empty() {
        return vec![ranged([common, rare].concat(), witnesses.iter().collect())];
    }
    let (of_common, rare_rows) = (of_kinds(&common), of_kinds(&rare).len().max(1));
    vec![ranged(common, of_common), Evidence::new(quantity, format!("{op}_rare"), rare, rare_rows, None)]
}

fn main_kinds(members: &[Witness<'_>]) -> Vec<String> {
    let mean_share = |kind: &str| members.iter().map(|it| it.share(kind)).sum::<f64>() / members.len() as f64;
    let kinds = members.iter().flat_map(|it| it.shares.keys()).unique();
    kinds.filter(|kind| mean_share(kind) >= FAIR_SHARE).cloned().collect()
}

impl Witness<'_> {
    fn share(&self, kind: &str) -> f64 {
        self.shares.get(kind).copied().unwrap_or(0.0)
    }
}
