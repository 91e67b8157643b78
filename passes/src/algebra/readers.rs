//! Who reads each written value. Rules ask so that they propose only forms in which the value can go.

use fusewright_graph::{BinaryOp, CompareOp, Graph, Op, Reducer, ScalarOp};

use super::egraph::Class;

pub(super) struct Readers {
    readings: Vec<Reading>,
    has_equality: bool,
}

#[derive(Clone, Copy)]
struct Reading {
    count: usize,
    /// The elements that slices and gathers take, if nothing else reads it.
    selected: Option<usize>,
    is_contracted: bool,
}

impl Readers {
    pub fn of(graph: &Graph) -> Self {
        let mut readings = vec![Reading { count: 0, selected: Some(0), is_contracted: true }; graph.len()];
        for output in graph.outputs() {
            let count = readings[output.value.index()].count + 1;
            readings[output.value.index()] = Reading { count, selected: None, is_contracted: false };
        }
        for id in graph.ids().rev() {
            let node = &graph[id];
            let contracts = match node.op {
                Op::Dot(_) | Op::Reduce { reducer: Reducer::Sum, .. } => true,
                Op::Reshape(_) | Op::Transpose(_) | Op::Slice(_) | Op::Concatenate(_) | Op::Broadcast { .. } => {
                    readings[id.index()].is_contracted
                }
                Op::Map(ScalarOp::Convert(_)) => readings[id.index()].is_contracted,
                Op::Map(ScalarOp::Binary(BinaryOp::Mul | BinaryOp::Div)) => {
                    let is_splat = matches!(&graph[node.operands[1]].op, Op::Broadcast { axes, .. } if axes.is_empty());
                    is_splat && readings[id.index()].is_contracted
                }
                _ => false,
            };
            for (position, operand) in node.operands.iter().enumerate() {
                let Reading { count, selected, is_contracted } = readings[operand.index()];
                let selects = position == 0 && matches!(node.op, Op::Slice(_) | Op::Gather { .. });
                let selected = selected.filter(|_| selects).map(|so_far| so_far.saturating_add(node.ty.elements()));
                readings[operand.index()] =
                    Reading { count: count + 1, selected, is_contracted: is_contracted && contracts };
            }
        }
        Self { readings, has_equality: graph.ids().any(|id| graph[id].op == Op::Map(ScalarOp::Compare(CompareOp::Eq))) }
    }

    /// Whether anything is compared for equality, as the positions of a one-hot tensor are.
    pub fn compare_any(&self) -> bool {
        self.has_equality
    }

    /// How often it is an operand or an output, if it was written.
    pub fn count(&self, value: Class) -> Option<usize> {
        self.readings.get(usize::from(value)).map(|it| it.count)
    }

    /// Whether its readers are all selections, which together take at most so many elements.
    pub fn select_at_most(&self, value: Class, elements: usize) -> bool {
        self.readings.get(usize::from(value)).and_then(|it| it.selected).is_some_and(|selected| selected <= elements)
    }

    /// Whether it only ever ends in products and sums, however it is moved and scaled on the way.
    pub fn only_contract(&self, value: Class) -> bool {
        self.readings.get(usize::from(value)).is_none_or(|it| it.is_contracted)
    }
}
