//! Random programs for property tests, behind the `testing` feature.
//!
//! The programs are small and numerically tame: values stay near 1, and whatever is discontinuous (a comparison, a
//! sort, a rounding) sees only values that no order of summation can change. So any correct way to compute one
//! passes [`assert_close`].

mod builder;
mod layers;
mod primitives;

use crate::{DType, Graph, Scalar, Tensor};
use builder::Builder;

/// A program of at least `ops` nodes, and at most a few dozen more. The same arguments give the same program.
pub fn random_program(seed: u64, ops: usize) -> Graph {
    let mut builder = Builder::new(seed);
    while builder.graph.len() < ops.max(1) {
        let steps = if builder.one_in(3) { layers::STEPS } else { primitives::STEPS };
        let result = builder.choose(steps)(&mut builder);
        builder.offer(result);
    }
    builder.finish()
}

/// An argument for each parameter of `graph`: floats between -1 and 1, and integers from 0 to 7.
pub fn random_arguments(graph: &Graph, seed: u64) -> Vec<Tensor> {
    let mut rng = fastrand::Rng::with_seed(seed);
    graph
        .parameters()
        .iter()
        .map(|parameter| Tensor::random(graph[parameter.id].ty.clone(), rng.u64(..), 1.0))
        .collect()
}

/// Asserts that two lists of results have the same types, and differ by no more than reordered sums explain.
///
/// Integers must be equal. A float may be off by a fraction, set by its type, of its tensor's largest value.
#[track_caller]
pub fn assert_close(got: &[Tensor], expected: &[Tensor], context: &str) {
    assert_eq!(got.len(), expected.len(), "{context}: the number of results");
    for (position, (got, expected)) in got.iter().zip(expected).enumerate() {
        let ty = expected.ty();
        assert_eq!(got.ty(), ty, "{context}: the type of result {position}");
        let slack = tolerance(ty.dtype) * magnitude(expected).max(1.0);
        for (index, (got, expected)) in got.iter().zip(expected.iter()).enumerate() {
            let [x, y] = [got, expected].map(|element: Scalar| element.to_f64(ty.dtype));
            let near = ty.dtype.is_float() && ((x - y).abs() <= slack || x.is_nan() && y.is_nan());
            assert!(got == expected || near, "{context}: element {index} of result {position}, {ty}, is {x}, not {y}");
        }
    }
}

fn tolerance(dtype: DType) -> f64 {
    match dtype {
        DType::F64 => 1e-9,
        DType::F32 => 1e-4,
        DType::F16 => 4e-3,
        DType::BF16 => 3e-2,
        _ => 0.25,
    }
}

/// The largest absolute value among the finite elements.
fn magnitude(tensor: &Tensor) -> f64 {
    tensor.to_f64().into_iter().filter(|value| value.is_finite()).fold(0.0, |most, value| value.abs().max(most))
}
