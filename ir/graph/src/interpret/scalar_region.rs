//! Calls a region on single elements, as a sort and a general reduction do for each of theirs.

use itertools::Itertools;
use smallvec::SmallVec;

use super::{Run, RunError};
use crate::{Graph, Op, Scalar, Unpacked};

pub(super) type Scalars = SmallVec<[Scalar; 4]>;

pub(super) struct ScalarRegion<'a> {
    graph: &'a Graph,
    /// The value of each node, kept between calls for its storage.
    values: Vec<Scalar>,
}

impl<'a> ScalarRegion<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        Self { graph, values: Vec::new() }
    }

    pub fn call(&mut self, run: &mut Run, arguments: &[Scalar]) -> Result<Scalars, RunError> {
        if let Some(results) = self.without_tensors(arguments) {
            return Ok(results);
        }
        let dtypes = self.graph.parameters().iter().map(|parameter| self.graph[parameter.id].ty.dtype);
        let tensors = dtypes.zip(arguments).map(|(dtype, &value)| Unpacked::scalar(dtype, value)).collect_vec();
        Ok(run.graph(self.graph, &tensors)?.iter().map(|result| result.elements()[0]).collect())
    }

    /// The results, if the region is plain scalar arithmetic.
    fn without_tensors(&mut self, arguments: &[Scalar]) -> Option<Scalars> {
        self.values.clear();
        for id in self.graph.ids() {
            let node = &self.graph[id];
            let value = match &node.op {
                Op::Parameter(position) => arguments[*position],
                Op::Constant(tensor) if node.ty.rank() == 0 => tensor.element(0),
                Op::Map(op) => {
                    let args: Scalars = node.operands.iter().map(|x| self.values[x.index()]).collect();
                    op.apply(self.graph[*node.operands.last()?].ty.dtype, &args)
                }
                _ => return None,
            };
            self.values.push(value);
        }
        Some(self.graph.outputs().iter().map(|output| self.values[output.value.index()]).collect())
    }
}
