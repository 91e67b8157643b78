//! Finds the cheapest order in which to contract a network's factors, by dynamic programming over their subsets.

use fusewright_graph::{BinaryOp, DType, Dims, Dot, Op, Precision, Scalar, TensorType};
use itertools::Itertools;

use super::indices::Index;
use super::{Factor, Network};
use crate::algebra::build::carrier;
use crate::algebra::egraph::{Class, EGraph};
use crate::algebra::rules::is_computed_in;
use crate::algebra::whole::Whole;
use crate::canonicalise::Known;

/// A bit for each index.
type IndexSet = u64;

/// Subsets of the factors are numbers with a bit for each factor.
pub(super) struct Order<'n> {
    network: &'n Network,
    /// The type of an intermediate.
    carrier: DType,
    /// By subset, the indices that the rest of the network needs of it.
    needed: Vec<IndexSet>,
    /// By subset, its least cost, and the part that is contracted with the rest of it.
    best: Vec<(f64, usize)>,
}

impl<'n> Order<'n> {
    pub fn cheapest(whole: &Whole, network: &'n Network) -> Option<Self> {
        let (g, Network { indices, factors, .. }) = (&whole.egraph, network);
        let values = factors.iter().map(|it| it.value).chain(network.scales.iter().map(|it| it.1));
        let widest = values
            .map(|it| Some(g.dtype(it)).filter(|&it| is_computed_in(it)))
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .max()?;
        if factors.is_empty()
            || indices.len() > IndexSet::BITS as usize
            || factors.iter().any(|it| it.indices.is_empty())
        {
            return None;
        }
        let carrier = carrier(network.rounding.unwrap_or(widest.max(DType::F32)));
        let set = |own: &[Index]| indices.plain(own).into_iter().fold(0, |set: IndexSet, index| set | 1 << index);
        let size = |set: IndexSet| {
            (0..indices.len()).filter(|it| set >> it & 1 == 1).map(|it| indices.extent(it) as f64).product::<f64>()
        };
        let (own, kept, all) = (
            factors.iter().map(|it| set(&it.indices)).collect_vec(),
            set(&network.kept),
            (1_usize << factors.len()) - 1,
        );
        let members = |subset: usize| (0..factors.len()).filter(move |it| subset >> it & 1 == 1);
        let union = |subset: usize| members(subset).fold(0, |set, factor| set | own[factor]);
        let needed = (0..=all).map(|subset| union(subset) & (kept | union(all ^ subset))).collect_vec();

        let dtype = |subset: usize| members(subset).exactly_one().map_or(carrier, |it| g.dtype(factors[it].value));
        let bytes = |subset: usize| size(needed[subset]) * f64::from(dtype(subset).bits()) / 8.0;
        let mut best = vec![(0.0, 0); all + 1];
        for subset in 1..=all {
            let is_at_load = members(subset).all(|it| g.facts(factors[it].value).replaces_weights())
                && size(needed[subset]) <= members(subset).map(|it| size(own[it])).sum();
            let cost = |part: usize| {
                let (rest, both) = (subset ^ part, needed[part] | needed[subset ^ part]);
                let own = match needed[part] & needed[rest] & !needed[subset] {
                    _ if is_at_load && subset.count_ones() == 2 => 0.0,
                    0 => whole.roofline.light(size(both), carrier),
                    _ => whole.roofline.product(
                        size(both),
                        bytes(part) + bytes(rest) + bytes(subset),
                        dtype(part).max(dtype(rest)),
                    ),
                };
                (own + best[part].0 + best[rest].0, part)
            };
            let parts = (1..subset).filter(|&part| part & subset == part && part < subset ^ part);
            best[subset] = parts.map(cost).min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_else(|| {
                let is_summed = needed[subset] != union(subset) && !is_at_load;
                (
                    if is_summed {
                        whole.roofline.product(
                            0.0,
                            size(union(subset)) * f64::from(dtype(subset).bits()) / 8.0,
                            carrier,
                        )
                    } else {
                        0.0
                    },
                    0,
                )
            });
        }
        Some(Self { network, carrier, needed, best })
    }

    pub fn cost(&self) -> f64 {
        self.best[self.best.len() - 1].0
    }

    /// The network's result, in this shape and type.
    pub fn build(&self, g: &mut EGraph, ty: &TensorType) -> Option<Class> {
        let (Network { indices, factors, .. }, dtype) = (self.network, ty.dtype);
        let held = factors.iter().flat_map(|factor| indices.plain(&factor.indices)).collect_vec();
        // Along a summed index that no factor has, all terms are equal.
        let terms = indices.plain(&self.network.summed).into_iter().filter(|it| !held.contains(it));
        let copies: f64 = terms.map(|it| indices.extent(it) as f64).product();
        let is_scaled = copies > 1.0 || !self.network.scales.is_empty();
        let last = if is_scaled { dtype.accumulator().max(self.carrier) } else { dtype };
        let Factor { mut value, indices: own } = self.contracted(g, self.best.len() - 1, last)?;
        if is_scaled {
            value = g.widen(value)?;
            let ty = g.ty(value).clone();
            let copies = g.splat(&ty, Scalar::from_f64(copies, ty.dtype))?;
            value = g.binary(BinaryOp::Mul, value, copies)?;
            for &(op, scale) in &self.network.scales {
                let scalar = g.reshape(scale, &[]).and_then(|it| g.convert(it, ty.dtype))?;
                value = g.broadcast(scalar, &ty.shape, Dims::new()).and_then(|scale| g.binary(op, value, scale))?;
            }
        }
        let value = g.convert(value, dtype)?;
        let spread = self.spread(g, &Factor { value, indices: own }, &indices.plain(&self.network.kept))?;
        g.reshape(spread, &ty.shape)
    }

    /// The product of a subset, summed over the indices that nothing else needs. What is computed has this type.
    fn contracted(&self, g: &mut EGraph, subset: usize, dtype: DType) -> Option<Factor> {
        let (part, is_needed) = (self.best[subset].1, |index: &Index| self.needed[subset] >> index & 1 == 1);
        if part == 0 {
            let Factor { value, indices } =
                self.network.indices.laid_out(g, &self.network.factors[subset.ilog2() as usize])?;
            let summed: Dims = indices.iter().positions(|it| !is_needed(it)).collect();
            let value =
                if summed.is_empty() { value } else { g.sum(value, summed).and_then(|it| g.convert(it, dtype))? };
            return Some(Factor { value, indices: indices.into_iter().filter(is_needed).collect() });
        }
        let mut pair = [self.contracted(g, part, self.carrier)?, self.contracted(g, subset ^ part, self.carrier)?];
        // A weight goes on the right, and otherwise the result's axes come out in their order where they can.
        let kept = self.network.indices.plain(&self.network.kept);
        let first_own = |side: usize| {
            kept.iter().position(|it| pair[side].indices.contains(it) && !pair[1 - side].indices.contains(it))
        };
        let rank =
            |side: usize| (g.facts(pair[side].value).known != Known::AtRun, first_own(side).unwrap_or(usize::MAX));
        if rank(0) > rank(1) {
            pair.reverse();
        }
        let [left, right] = &pair;
        let shared = left.indices.iter().copied().filter(|it| right.indices.contains(it));
        let (batch, summed): (Vec<Index>, Vec<Index>) = shared.partition(is_needed);
        let free = left.indices.iter().chain(&right.indices).filter(|it| !batch.contains(it) && !summed.contains(it));
        let indices = batch.iter().chain(free).copied().collect_vec();
        let value = if summed.is_empty() {
            let [x, y] = pair.each_ref().map(|it| {
                g.widen(it.value).and_then(|value| self.spread(g, &Factor { value, ..it.clone() }, &indices))
            });
            let [x, y] = g.unify([x?, y?])?;
            g.binary(BinaryOp::Mul, x, y).and_then(|product| g.convert(product, dtype))?
        } else {
            let axes = |of: &[Index]| pair.each_ref().map(|it| positions(of, &it.indices));
            // A sum that was written in `f32` with no product must not come to run in a chip's narrower default.
            let precision = self.network.precision.unwrap_or(Precision::Highest);
            let operands = g.unify([left.value, right.value])?;
            let precision =
                if g.dtype(operands[0]).bits() < 32 { self.network.precision.unwrap_or_default() } else { precision };
            g.add(Op::Dot(Box::new(Dot { batch: axes(&batch), contract: axes(&summed), dtype, precision })), &operands)?
        };
        let is_merged_weight = g.facts(value).known != Known::AtRun;
        Some(Factor { value: if is_merged_weight { g.in_range(value)? } else { value }, indices })
    }

    /// A factor with these indices, of which it may lack some.
    fn spread(&self, g: &mut EGraph, factor: &Factor, indices: &[Index]) -> Option<Class> {
        let own = indices.iter().copied().filter(|it| factor.indices.contains(it)).collect_vec();
        let ordered = g.transpose(factor.value, positions(&own, &factor.indices))?;
        g.broadcast(ordered, &self.network.indices.extents(indices), positions(&own, indices))
    }
}

/// Where each of some indices stands among others.
fn positions(some: &[Index], among: &[Index]) -> Dims {
    some.iter().filter_map(|index| among.iter().position(|it| it == index)).collect()
}
