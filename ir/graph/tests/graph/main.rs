//! The interpreter against hand-computed values and naive formulas, and the random programs that rest on it.

mod elements;
mod formulas;
mod gradients;
mod ops;
mod programs;
mod random;

use fusewright_graph::{DType, Dims, Op, Tensor, TensorType, evaluate};

fn tensor<T: Copy + Into<f64>>(dtype: DType, shape: &[usize], values: &[T]) -> Tensor {
    Tensor::from_f64(TensorType::new(dtype, shape), values.iter().map(|&value| value.into()))
}

fn ints(shape: &[usize], values: &[i32]) -> Tensor {
    tensor(DType::I32, shape, values)
}

fn dims(values: &[usize]) -> Dims {
    values.into()
}

/// The first result of an op.
fn run(op: Op, operands: &[&Tensor]) -> Tensor {
    evaluate(&op, operands).unwrap().swap_remove(0)
}
