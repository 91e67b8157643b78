//! Random arguments on which a deep model stays finite.

use fusewright_graph::{Graph, Op, Role, Tensor, TensorType};

/// Draws any of a graph's arguments. Each depends only on the seed and on its parameter.
pub struct Random<'a> {
    graph: &'a Graph,
    seed: u64,
    fan_ins: Vec<f64>,
}

impl<'a> Random<'a> {
    pub fn new(graph: &'a Graph, seed: u64) -> Self {
        Self { graph, seed, fan_ins: fan_ins(graph) }
    }

    pub fn argument(&self, position: usize, ty: TensorType) -> Tensor {
        let parameter = &self.graph.parameters()[position];
        let seed = self.seed.rotate_left(32) ^ position as u64;
        if parameter.role != Role::Weight || !ty.dtype.is_float() {
            Tensor::random(ty, seed, 1.0)
        } else if ty.shape.iter().filter(|&&extent| extent > 1).count() > 1 {
            // The scale at which a product keeps the variance of its other operand.
            Tensor::random(ty, seed, (3.0 / self.fan_ins[position]).sqrt())
        } else {
            // A vector may be a variance or a divisor, so it is positive.
            Tensor::random_around(ty, seed, 0.75, 0.25)
        }
    }
}

/// For each parameter, the number of terms in a sum of the first product that it reaches, or 1.
fn fan_ins(graph: &Graph) -> Vec<f64> {
    let mut of_node = vec![None; graph.len()];
    for id in graph.ids().rev() {
        let node = &graph[id];
        let passed_on = match &node.op {
            Op::Dot(_) | Op::Conv(_) => vec![Some(graph.product_macs(id) as f64 / node.ty.elements() as f64); 2],
            Op::Loop { body, .. } => fan_ins(body).into_iter().map(Some).collect(),
            _ => vec![of_node[id.index()]; node.operands.len()],
        };
        for (operand, fan_in) in node.operands.iter().zip(passed_on) {
            of_node[operand.index()] = fan_in.or(of_node[operand.index()]);
        }
    }
    graph.parameters().iter().map(|parameter| of_node[parameter.id.index()].unwrap_or(1.0).max(1.0)).collect()
}
