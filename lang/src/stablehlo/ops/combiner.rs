//! The regions that compute on single elements, as in `reduce`, `scatter` and `sort`, and what they amount to.

use std::sync::Arc;

use fusewright_graph::{
    BinaryOp, DType, Graph, Id, Op, Reducer, Region, Scalar, ScalarOp, Tensor, TensorType, interpret,
};
use itertools::Itertools;
use smallvec::smallvec;

use super::{Lowering, ROWS, Site, elementwise};
use crate::Result;
use crate::diagnostic::{bail, ensure};
use crate::stablehlo::importer::{Captured, Ids, Importer};
use crate::stablehlo::syntax::{self, Block, Item, Operation, Parameter};
use crate::stablehlo::types;

/// A function from scalars to scalars.
pub struct Combiner {
    graph: Graph,
    captured: Captured,
}

/// How a combiner chooses between two pairs of a value and an index, as `argmax` does.
#[derive(Clone, Copy)]
pub struct Choice {
    /// Which value wins.
    pub value: Reducer,
    /// Which index wins between equal values.
    pub index: Reducer,
}

impl Combiner {
    /// Reads one of an op's regions, or the op that a `reduce` says it `applies`.
    pub fn read<'a>(cx: &mut Importer<'a>, site: &Site<'a>, position: usize) -> Result<Self> {
        let mut captured = Captured::new();
        let graph = if let Some(block) = site.op.regions().nth(position) {
            let parameters = parameters(site.op, block)?;
            let types = types::flatten(parameters.iter().map(|parameter| parameter.ty))?;
            cx.region(&types, &mut captured, |cx, values| cx.block(block, &parameters, values))?
        } else {
            let (op, ty) = (applied(site)?, TensorType::scalar(site.result()?.dtype));
            cx.region(&[ty.clone(), ty], &mut captured, |cx, values| Ok(smallvec![elementwise::map(cx, op, values)?]))?
        };
        let ends = graph.parameters().iter().map(|it| it.id).take(graph.parameters().len() - captured.len());
        let mut ends = ends.chain(graph.outputs().iter().map(|output| output.value));
        ensure!(ends.all(|id| graph[id].ty.rank() == 0), "the region of `{}` must take and give scalars", site.op.name);
        Ok(Self { graph, captured })
    }

    /// Converts some tensors to the element types that the combiner folds them in, which may be wider.
    pub fn promote(&self, cx: &mut Importer<'_>, tensors: &[Id]) -> Result<Ids> {
        let (count, takes, gives) = (tensors.len(), self.arity(), self.graph.outputs().len());
        ensure!(takes == 2 * count && gives == count, "the region must take {} values and give {count}", 2 * count);
        let dtypes = self.graph.parameters().iter().map(|parameter| self.graph[parameter.id].ty.dtype);
        tensors.iter().zip(dtypes).map(|(&tensor, dtype)| cx.b.convert(tensor, dtype)).collect()
    }

    /// Applies the combiner to every element of tensors that broadcast together.
    pub fn apply(&self, cx: &mut Importer<'_>, tensors: &[Id]) -> Result<Ids> {
        ensure!(tensors.len() == self.arity(), "the region takes {} values, not {}", self.arity(), tensors.len());
        let tensors = cx.b.broadcast_together(tensors)?;
        let shape = tensors.first().map(|&first| cx.b.shape(first)).unwrap_or_default();
        let arguments = tensors.iter().chain(&self.captured).copied().collect_vec();
        let mut values: Vec<Id> = Vec::with_capacity(self.graph.len());
        for node in self.graph.ids().map(|id| &self.graph[id]) {
            let operands: Ids = node.operands.iter().map(|operand| values[operand.index()]).collect();
            values.push(match node.op {
                _ if node.ty.rank() > 0 => bail!("a region that holds {} is not supported here", node.ty),
                Op::Parameter(position) => {
                    let (given, expected) = (cx.b.dtype(arguments[position]), node.ty.dtype);
                    ensure!(given == expected, "the region takes {expected}, not {given}");
                    arguments[position]
                }
                Op::Constant(_) => cx.b.push(node.op.clone(), &[])?,
                Op::Map(op) => cx.b.map(op, &operands)?,
                _ => bail!("a region that holds a `{}` is not supported here", node.op.name()),
            });
        }
        self.graph.outputs().iter().map(|output| cx.b.broadcast_to(values[output.value.index()], &shape)).collect()
    }

    pub fn into_region(self) -> Result<Region> {
        ensure!(self.captured.is_empty(), "this region may use only its own parameters and constants");
        Ok(Arc::new(self.graph))
    }

    /// The reducer that gives one result from the old and the new value at its position, if one does.
    pub fn reducer(&self, position: usize) -> Option<Reducer> {
        let (op, [a, b]) = self.binary(position)?;
        let is_bool = self.graph[a].ty.dtype == DType::Bool;
        match op {
            _ if [a, b] != self.pair(position) && [b, a] != self.pair(position) => None,
            BinaryOp::Add => Some(Reducer::Sum),
            BinaryOp::Mul => Some(Reducer::Product),
            BinaryOp::Max => Some(Reducer::Max),
            BinaryOp::Min => Some(Reducer::Min),
            BinaryOp::Or if is_bool => Some(Reducer::Max),
            BinaryOp::And if is_bool => Some(Reducer::Min),
            _ => None,
        }
    }

    /// The [reducer](Self::reducer) of every result.
    pub fn reducers(&self) -> Option<Vec<Reducer>> {
        (0..self.graph.outputs().len()).map(|position| self.reducer(position)).collect()
    }

    /// Whether one result is just the new value.
    pub fn replaces(&self, position: usize) -> bool {
        self.graph.outputs()[position].value == self.pair(position)[1]
    }

    /// Whether one result is the old value less the new.
    pub fn subtracts(&self, position: usize) -> bool {
        self.binary(position) == Some((BinaryOp::Sub, self.pair(position)))
    }

    /// How the combiner chooses, if it is an `argmax` or an `argmin` in any spelling.
    ///
    /// One that only compares and selects can tell nothing of its arguments but their order, so trying every order is
    /// a proof. A NaN must win or else make the result depend on the order of combining, which is unspecified.
    pub fn choice(&self) -> Option<Choice> {
        if self.graph.outputs().len() != 2 || !self.captured.is_empty() || !self.only_chooses() {
            return None;
        }
        let of_both_orders = |a: [f64; 2], b: [f64; 2]| [self.run(a, b), self.run(b, a)];
        let always = |a, b, winner| of_both_orders(a, b) == [Some(winner); 2];
        let value = [(Reducer::Max, 1.0), (Reducer::Min, 0.0)].into_iter().find(|&(_, best)| {
            [0.0, 1.0]
                .into_iter()
                .cartesian_product([0.0, 1.0])
                .all(|(i, j)| always([best, i], [1.0 - best, j], [best, i]))
        })?;
        let index = [(Reducer::Max, 1.0), (Reducer::Min, 0.0)]
            .into_iter()
            .find(|&(_, best)| always([0.0, 0.0], [0.0, 1.0], [0.0, best]))?;
        let is_float = self.graph[self.pair(0)[0]].ty.dtype.is_float();
        let nan_loses = [0.0, 1.0].into_iter().any(|i| always([f64::NAN, i], [0.0, 1.0 - i], [0.0, 1.0 - i]));
        (!(is_float && nan_loses)).then_some(Choice { value: value.0, index: index.0 })
    }

    /// Whether the combiner compares values only with values and indices only with indices, and computes nothing else.
    fn only_chooses(&self) -> bool {
        #[derive(Clone, Copy, PartialEq)]
        enum Kind {
            Value,
            Index,
            Verdict,
        }
        let mut kinds = Vec::new();
        for node in self.graph.ids().map(|id| &self.graph[id]) {
            let operands = node.operands.iter().map(|operand| kinds[operand.index()]).collect_vec();
            kinds.push(match (&node.op, &operands[..]) {
                (Op::Parameter(position), _) => [Kind::Value, Kind::Index][position % 2],
                (Op::Map(ScalarOp::Compare(_)), [a, b]) if a == b => Kind::Verdict,
                (Op::Map(ScalarOp::Select), &[Kind::Verdict, a, b]) if a == b => a,
                (Op::Map(ScalarOp::Binary(BinaryOp::Max | BinaryOp::Min)), &[a, b]) if a == b => a,
                (Op::Map(_), [Kind::Verdict] | [Kind::Verdict, Kind::Verdict]) if node.ty.dtype == DType::Bool => {
                    Kind::Verdict
                }
                _ => return false,
            });
        }
        let results = self.graph.outputs().iter().map(|output| kinds[output.value.index()]);
        results.eq([Kind::Value, Kind::Index]) && self.graph[self.pair(1)[0]].ty.dtype.is_integer()
    }

    fn run(&self, a: [f64; 2], b: [f64; 2]) -> Option<[f64; 2]> {
        let dtypes = self.graph.parameters().iter().map(|parameter| self.graph[parameter.id].ty.dtype);
        let arguments = dtypes.zip([a, b].concat()).map(|(dtype, x)| Tensor::scalar(dtype, Scalar::from_f64(x, dtype)));
        interpret(&self.graph, &arguments.collect_vec()).ok()?.iter().map(|result| result.to_f64()[0]).collect_array()
    }

    fn arity(&self) -> usize {
        self.graph.parameters().len() - self.captured.len()
    }

    /// The parameters that hold the old and the new value for one result.
    fn pair(&self, position: usize) -> [Id; 2] {
        [position, position + self.arity() / 2].map(|position| self.graph.parameters()[position].id)
    }

    fn binary(&self, position: usize) -> Option<(BinaryOp, [Id; 2])> {
        let node = &self.graph[self.graph.outputs()[position].value];
        let (&Op::Map(ScalarOp::Binary(op)), &[a, b]) = (&node.op, &node.operands[..]) else { return None };
        Some((op, [a, b]))
    }
}

/// The pretty form of `reduce` has a pair for each input, `reducer(%a: f32, %b: f32) (%i: i32, %j: i32)`, where the
/// region takes `%a, %i, %b, %j`.
fn parameters<'a>(op: &'a Operation<'a>, block: &'a Block<'a>) -> Result<Vec<Parameter<'a>>> {
    if op.is_generic || !block.parameters.is_empty() {
        return syntax::parameters(&block.parameters);
    }
    let pairs = op.lists().filter(|list| matches!(list, [Item::Value(_), Item::Colon, ..]));
    let pairs: Vec<_> = pairs.map(syntax::parameters).try_collect()?;
    Ok((0..2).flat_map(|side| pairs.iter().filter_map(move |pair| pair.get(side).copied())).collect())
}

fn applied(site: &Site<'_>) -> Result<ScalarOp> {
    let Ok(name) = site.attribute(&["applies"]).word() else { bail!("`{}` lacks a region", site.op.name) };
    let Some(&Lowering::Map(op @ ScalarOp::Binary(_))) = ROWS.get(name) else {
        bail!("`{name}` cannot combine elements")
    };
    Ok(op)
}
