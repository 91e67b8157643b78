//! Cuts a graph into the trees that are rewritten one at a time.
//!
//! An island is a root and the ops that only it uses. It ends at a value with several users, at one that load time
//! computes, and at any op that no rule knows, such as a barrier, a reduction or an update. Only views are shared:
//! each island that reads a broadcast holds a copy of it, and so does each product that reads a transpose.

use fusewright_graph::{Graph, Id, Op, ScalarOp, UnaryOp};
use smallvec::SmallVec;

use super::egraph::{Facts, Head};
use crate::canonicalise::{Known, LoadTime};

/// The most ops of one island, views aside. It bounds the recursion here, and keeps the pass linear.
pub(super) const ISLAND_OPS: usize = 48;

/// Operands come before their users, and the root last. It holds no graph id, so equal islands have equal expressions.
pub(super) type Expression = Vec<Step>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Step {
    pub head: Head,
    pub operands: SmallVec<[usize; 3]>,
}

pub(super) struct Island {
    pub expression: Expression,
    /// What each step is in the graph.
    pub values: Vec<Id>,
    /// Whether it is rounded to a coarse grid before any product sums it. A last bit can then move a whole step.
    pub feeds_quantiser: bool,
}

pub(super) struct Islands<'a> {
    graph: &'a Graph,
    times: Vec<LoadTime>,
    /// Whether work on weights will move to load time, which it does not inside a region.
    hoists: bool,
    readers: Vec<Readers>,
    /// By value, the root of the island that computes it.
    roots: Vec<Option<Id>>,
}

/// What the users of a value have in common.
#[derive(Clone, Copy, Default)]
struct Readers {
    count: usize,
    products: usize,
    any: Option<Id>,
    quantise: bool,
}

impl<'a> Islands<'a> {
    pub fn new(graph: &'a Graph, times: Vec<LoadTime>, hoists: bool) -> Self {
        let mut islands = Self { graph, times, hoists, readers: readers(graph), roots: vec![None; graph.len()] };
        let mut sizes = vec![0; graph.len()];
        for id in graph.ids().rev() {
            if islands.is_rewritable(id) {
                let root = islands.only_island_reading(id).filter(|root| sizes[root.index()] < ISLAND_OPS);
                let root = root.unwrap_or(id);
                islands.roots[id.index()] = Some(root);
                sizes[root.index()] += 1;
            }
        }
        islands
    }

    /// The island that ends in a value, if it has the two ops that any rule needs.
    pub fn rooted_at(&self, root: Id) -> Option<Island> {
        let has_inner_op = || self.graph[root].operands.iter().any(|&x| self.is_inside(x, root) || self.is_view(x));
        (self.roots[root.index()] == Some(root) && has_inner_op()).then(|| {
            let feeds_quantiser = self.readers[root.index()].quantise;
            let mut island = Island { expression: Vec::new(), values: Vec::new(), feeds_quantiser };
            self.gather(root, root, false, &mut island);
            island
        })
    }

    fn gather(&self, id: Id, root: Id, behind_view: bool, island: &mut Island) -> usize {
        if let Some(position) = island.values.iter().position(|&value| value == id) {
            return position;
        }
        let (node, inside) = (&self.graph[id], self.is_inside(id, root));
        let step = if inside || !behind_view && self.is_view(id) {
            let operands = node.operands.iter().map(|&x| self.gather(x, root, !inside, island)).collect();
            Step { head: Head::Op(node.op.clone(), node.op.is_product().then_some(island.values.len())), operands }
        } else {
            let LoadTime { known, compact } = self.times[id.index()];
            let is_own = self.hoists && compact && !behind_view && self.readers[id.index()].count == 1;
            let facts = Facts::of_leaf(node, known, is_own);
            Step { head: Head::Leaf(island.values.len(), facts), operands: SmallVec::new() }
        };
        island.expression.push(step);
        island.values.push(id);
        island.values.len() - 1
    }

    fn is_inside(&self, id: Id, root: Id) -> bool {
        self.roots[id.index()] == Some(root)
    }

    fn is_rewritable(&self, id: Id) -> bool {
        let LoadTime { known, compact } = self.times[id.index()];
        match self.graph[id].op {
            Op::Dot(_) => !compact,
            // Its readers look through it, so its operand must stay as it is too.
            Op::Transpose(_) if self.readers[id.index()].count > 1 && self.is_view(id) => false,
            Op::Conv(_) | Op::Map(_) | Op::Transpose(_) | Op::Reshape(_) | Op::Pad(_) | Op::ReduceWindow { .. } => {
                known == Known::AtRun
            }
            _ => false,
        }
    }

    /// The transpose of a weight is best left to load time, unless that would copy a weight that others read.
    fn is_view(&self, id: Id) -> bool {
        let (node, readers) = (&self.graph[id], self.readers[id.index()]);
        match node.op {
            Op::Broadcast { .. } => true,
            Op::Transpose(_) if readers.products == readers.count => {
                !self.times[id.index()].compact || self.readers[node.operands[0].index()].count > 1
            }
            _ => false,
        }
    }

    fn only_island_reading(&self, id: Id) -> Option<Id> {
        let readers = self.readers[id.index()];
        let user = readers.any.filter(|_| readers.count == 1)?;
        self.roots[user.index()].filter(|root| self.readers[root.index()].quantise == readers.quantise)
    }
}

/// The values that are rounded to a coarse grid before any product sums them.
pub(super) fn feeding_quantisers(graph: &Graph) -> impl Iterator<Item = Id> {
    graph.ids().zip(readers(graph)).filter(|(_, readers)| readers.quantise).map(|(id, _)| id)
}

fn readers(graph: &Graph) -> Vec<Readers> {
    let mut readers = vec![Readers::default(); graph.len()];
    graph.outputs().iter().for_each(|output| readers[output.value.index()].count += 1);
    for id in graph.ids().rev() {
        let product = graph[id].op.is_product();
        let quantise = quantises(graph, id) || readers[id.index()].quantise && !product;
        for operand in &graph[id].operands {
            let of_operand = &mut readers[operand.index()];
            of_operand.count += 1;
            of_operand.products += usize::from(product);
            of_operand.any = Some(id);
            of_operand.quantise |= quantise;
        }
    }
    readers
}

fn quantises(graph: &Graph, id: Id) -> bool {
    match graph[id].op {
        Op::Map(ScalarOp::Unary(UnaryOp::Round | UnaryOp::Floor | UnaryOp::Ceil) | ScalarOp::Bitcast(_)) => true,
        Op::Map(ScalarOp::Convert(to)) => {
            graph[graph[id].operands[0]].ty.dtype.is_float() && (!to.is_float() || to.bits() <= 8)
        }
        _ => false,
    }
}
