//! Takes apart a concatenation that is made only so that a reduction spans its parts.
//!
//! Before: `softmax(concat([scores, sink]))[..., :-1]`.
//! After: `exp(scores - m) / (sum(exp(scores - m)) + exp(sink - m))` for `m = maximum(max(scores), sink)`.
//!
//! It applies if all that is computed from the concatenation, element by element, ends in reductions over its axis and
//! in slices of one part, with at least one of each. So no element is computed twice. A sum adds its parts at its
//! accumulator's width, as a kernel adds its tiles. Padding along one axis counts as a concatenation.

use std::ops::Range;
use std::rc::Rc;

use fusewright_graph::{Graph, Id, Op, Padding, Reducer, ScalarOp};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::no_ops::tight;
use super::rewriter::Rewriter;

/// The rule's name.
pub(super) const SPLIT_CONCATENATION: &str = "split-concatenation";

/// Each part takes a reduction of its own, and a kernel holds few.
const MOST_PARTS: usize = 4;

/// The values of a graph that are computed in parts.
#[derive(Default)]
pub(super) struct Parts {
    partitions: FxHashMap<Id, Rc<Partition>>,
    /// The concatenations that are taken apart.
    roots: FxHashSet<Id>,
    /// By value, its parts in the new graph.
    made: FxHashMap<Id, Vec<Id>>,
}

#[derive(PartialEq)]
struct Partition {
    axis: usize,
    ranges: Vec<Range<usize>>,
}

/// What becomes of a value, and of all that is computed from it in parts.
#[derive(Clone, Copy, Default)]
struct Fate {
    is_reduced: bool,
    is_sliced: bool,
    is_needed_whole: bool,
}

impl Parts {
    pub fn of(graph: &Graph, live: &[bool]) -> Self {
        let mut partitions = FxHashMap::<Id, Rc<Partition>>::default();
        let ids = || graph.ids().filter(|id| live[id.index()]);
        for id in ids() {
            let inherited = || graph[id].operands.iter().find_map(|x| partitions.get(x)).cloned();
            let own = if is_elementwise(graph, id) { inherited() } else { Partition::of(graph, id).map(Rc::new) };
            partitions.extend(own.map(|own| (id, own)));
        }
        let whole = Fate { is_needed_whole: true, ..Fate::default() };
        let mut fates: FxHashMap<Id, Fate> = graph.outputs().iter().map(|output| (output.value, whole)).collect();
        let mut roots = FxHashSet::default();
        for id in ids().rev() {
            let own = fates.get(&id).copied().unwrap_or_default();
            if own.is_reduced && own.is_sliced && !own.is_needed_whole && !is_elementwise(graph, id) {
                roots.insert(id);
            }
            for (&x, partition) in graph[id].operands.iter().filter_map(|x| Some((x, partitions.get(x)?))) {
                let fate = fates.entry(x).or_default();
                match &graph[id].op {
                    _ if is_elementwise(graph, id) && partitions[&id] == *partition => {
                        fate.is_reduced |= own.is_reduced;
                        fate.is_sliced |= own.is_sliced;
                        fate.is_needed_whole |= own.is_needed_whole;
                    }
                    Op::Reduce { axes, .. } if axes.contains(&partition.axis) => fate.is_reduced = true,
                    op if partition.part_under(op).is_some() => fate.is_sliced = true,
                    _ => fate.is_needed_whole = true,
                }
            }
        }
        Self { partitions, roots, made: FxHashMap::default() }
    }

    /// Whether a node makes or reads parts.
    pub fn involve(&self, graph: &Graph, id: Id) -> bool {
        self.roots.contains(&id) || graph[id].operands.iter().any(|x| self.made.contains_key(x))
    }

    /// Adds a node that they [involve](Self::involve), given its operands in the new graph. One that is made in parts
    /// is also added whole, and nothing live reads that.
    pub fn add(&mut self, rw: &mut Rewriter, graph: &Graph, id: Id, operands: &[Id]) -> Option<Id> {
        let node = &graph[id];
        let Some(partition) = self.partitions.get(&id) else { return self.add_end(rw, &node.op, node.operands[0]) };
        let mut made = Vec::new();
        for (position, range) in partition.ranges.iter().enumerate() {
            let mut shape = node.ty.shape.clone();
            shape[partition.axis] = range.len();
            made.push(match &node.op {
                Op::Concatenate(_) => operands[position],
                Op::Pad(padding) if range.start as i64 == padding[partition.axis].low => operands[0],
                Op::Pad(_) => rw.repeat(operands[1], &shape)?,
                Op::Map(_) => {
                    let part = |(old, &new): (&Id, &Id)| match self.made.get(old) {
                        Some(parts) => Some(parts[position]),
                        None => cut(rw, new, partition.axis, range),
                    };
                    let parts: Vec<Id> = node.operands.iter().zip(operands).map(part).collect::<Option<_>>()?;
                    rw.add(node.op.clone(), &parts)?
                }
                _ => self.made[&node.operands[0]][position],
            });
        }
        self.made.insert(id, made);
        rw.add(node.op.clone(), operands)
    }

    /// A reduction or a slice of a value that is in parts.
    fn add_end(&self, rw: &mut Rewriter, op: &Op, x: Id) -> Option<Id> {
        let (partition, parts) = (&self.partitions[&x], &self.made[&x]);
        match op {
            Op::Reduce { reducer, .. } => reduce(rw, op, *reducer, parts),
            _ => {
                let (position, slice) = partition.part_under(op).expect("any other reader needs the value whole");
                rw.add(slice, &[parts[position]])
            }
        }
    }
}

impl Partition {
    fn of(graph: &Graph, id: Id) -> Option<Self> {
        let node = &graph[id];
        let extents = |axis: usize| node.operands.iter().map(move |&x| graph[x].ty.shape[axis]);
        let (axis, lengths) = match &node.op {
            &Op::Concatenate(axis) => (axis, extents(axis).collect_vec()),
            Op::Pad(padding) => {
                let axis = padding.iter().positions(|it| *it != Padding::default()).exactly_one().ok()?;
                let Padding { low: low @ 0.., high: high @ 0.., interior: 0 } = padding[axis] else { return None };
                let sides = [low, high].map(|side| (side > 0).then_some(side as usize));
                (axis, [sides[0], extents(axis).next(), sides[1]].into_iter().flatten().collect())
            }
            _ => return None,
        };
        let ranges = lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length)..*end));
        let suits = (2..=MOST_PARTS).contains(&lengths.len()) && !lengths.contains(&0) && node.ty.elements() > 0;
        suits.then(|| Self { axis, ranges: ranges.collect() })
    }

    /// If the op is a slice that lies in one part: that part, and the same slice of it.
    fn part_under(&self, op: &Op) -> Option<(usize, Op)> {
        let Op::Slice(ranges) = op else { return None };
        let (mut ranges, taken) = (ranges.clone(), ranges[self.axis]);
        let position = self.ranges.iter().position(|part| part.contains(&taken.start) && taken.end <= part.end)?;
        ranges[self.axis].start -= self.ranges[position].start;
        ranges[self.axis].end -= self.ranges[position].start;
        Some((position, Op::Slice(ranges)))
    }
}

/// Whether each element of a node comes from the same position of its operands.
fn is_elementwise(graph: &Graph, id: Id) -> bool {
    let keeps_shape = || graph[graph[id].operands[0]].ty == graph[id].ty;
    match &graph[id].op {
        Op::Map(_) => true,
        Op::Reshape(_) | Op::Slice(_) => keeps_shape(),
        Op::Broadcast { axes, .. } | Op::Transpose(axes) => axes.is_sorted() && keeps_shape(),
        _ => false,
    }
}

/// A range of one axis of a value. Where a broadcast repeats along that axis, it just repeats less.
fn cut(rw: &mut Rewriter, x: Id, axis: usize, range: &Range<usize>) -> Option<Id> {
    let node = &rw.graph[x];
    if let Op::Broadcast { shape, axes } = &node.op
        && axes.iter().zip(&rw.ty(node.operands[0]).shape).all(|(&own, &extent)| own != axis || extent == 1)
    {
        let mut shape = shape.clone();
        shape[axis] = range.len();
        return rw.add(Op::Broadcast { shape, axes: axes.clone() }, &[node.operands[0]]);
    }
    let mut ranges = node.ty.shape.iter().map(|&extent| tight(0, extent, 1)).collect_vec();
    ranges[axis] = tight(range.start, range.len(), 1);
    rw.add(Op::Slice(ranges), &[x])
}

fn reduce(rw: &mut Rewriter, op: &Op, reducer: Reducer, parts: &[Id]) -> Option<Id> {
    let (dtype, mut total) = (rw.ty(parts[0]).dtype, None);
    for &part in parts {
        let wide = rw.add(Op::Map(ScalarOp::Convert(reducer.accumulator(dtype))), &[part])?;
        let own = rw.add(op.clone(), &[wide])?;
        total = Some(match total {
            Some(earlier) => rw.add(Op::Map(ScalarOp::Binary(reducer.binary())), &[earlier, own])?,
            None => own,
        });
    }
    rw.add(Op::Map(ScalarOp::Convert(dtype)), &[total?])
}
