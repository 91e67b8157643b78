//! Products and windows with random attributes, against their definitions written out index by index.

use fusewright_graph::testing::{assert_close, random_program};
use fusewright_graph::{Conv, DType, Dot, Op, Reducer, Scalar, ScalarOp, Tensor, TensorType, Window, evaluate};
use itertools::{Itertools, izip};

use crate::run;

#[test]
fn ops_match_their_definitions() {
    let mut checked = 0;
    for seed in 0..300 {
        let graph = random_program(seed, 20);
        for node in graph.ids().map(|id| &graph[id]) {
            let xs = node.operands.iter().map(|&x| Tensor::random(graph[x].ty.clone(), x.index() as u64, 1.0));
            let xs = xs.collect_vec();
            let expected = match &node.op {
                Op::Dot(spec) => tabulate(&node.ty, |index| dot(spec, &xs, index)),
                Op::Conv(spec) => tabulate(&node.ty, |index| conv(spec, &xs, index)),
                Op::ReduceWindow { reducer, windows } => tabulate(&node.ty, |i| pool(*reducer, windows, &xs[0], i)),
                _ => continue,
            };
            assert_close(&evaluate(&node.op, &xs.iter().collect_vec()).unwrap(), &[expected], &format!("{node:?}"));
            checked += 1;
        }
    }
    assert!(checked > 300);
}

#[test]
fn a_convolution_too_large_to_unroll_at_once() {
    let axes = || (0..3).collect();
    let windows = vec![Window { size: 1100, ..Window::UNIT }];
    let (dtype, precision) = (DType::I32, Default::default());
    let spec =
        Conv { input: axes(), filter: axes(), output: axes(), windows, groups: 1, transposed: false, dtype, precision };
    let xs = [[1, 1, 2100], [2, 1, 1100]].map(|shape| Tensor::random(TensorType::new(DType::I8, &shape), 1, 1.0));
    let got = run(Op::Conv(Box::new(spec.clone())), &[&xs[0], &xs[1]]);
    assert_eq!(got, tabulate(got.ty(), |index| conv(&spec, &xs, index)));
}

fn dot(spec: &Dot, xs: &[Tensor], index: &[usize]) -> f64 {
    let depth = spec.contract[0].iter().map(|&axis| xs[0].ty().shape[axis]).collect_vec();
    let term = |inner: Vec<usize>| {
        let (batch, mut free) = index.split_at(spec.batch[0].len());
        let factor = |side: usize| {
            let free_axes = spec.free_axes(side, xs[side].ty().rank());
            let own = free.split_off(..free_axes.len()).unwrap();
            let axes = [&spec.batch[side][..], &spec.contract[side], &free_axes].concat();
            at(&xs[side], &axes, &[batch, &inner, own].concat())
        };
        (0..2).map(factor).product::<f64>()
    };
    indices(&depth).map(term).sum()
}

fn conv(spec: &Conv, xs: &[Tensor], index: &[usize]) -> f64 {
    let ordered = |values: &[usize], axes: &[usize]| axes.iter().map(|&axis| values[axis]).collect_vec();
    let (input, filter) = (ordered(&xs[0].ty().shape, &spec.input), ordered(&xs[1].ty().shape, &spec.filter));
    let index = ordered(index, &spec.output);
    let group = index[1] / (filter[0] / spec.groups);
    let term = |inner: Vec<usize>| {
        let pixel = under(&spec.windows, &input[2..], &index[2..], &inner[1..])?;
        let x = at(&xs[0], &spec.input, &[&[index[0], group * filter[1] + inner[0]], &pixel[..]].concat());
        Some(x * at(&xs[1], &spec.filter, &[&[index[1]], &inner[..]].concat()))
    };
    indices(&filter[1..]).filter_map(term).fold(0.0, |sum, term| sum + term)
}

fn pool(reducer: Reducer, windows: &[Window], x: &Tensor, index: &[usize]) -> f64 {
    let (sizes, axes) = (windows.iter().map(|window| window.size).collect_vec(), (0..index.len()).collect_vec());
    let terms = indices(&sizes).filter_map(|tap| under(windows, &x.ty().shape, index, &tap));
    let terms = terms.map(|source| Scalar::float(at(x, &axes, &source)));
    let combine = |total, term| ScalarOp::Binary(reducer.binary()).apply(DType::F64, &[total, term]);
    terms.fold(reducer.identity(DType::F64), combine).as_float()
}

/// The element under a tap, unless padding is.
fn under(windows: &[Window], shape: &[usize], position: &[usize], tap: &[usize]) -> Option<Vec<usize>> {
    let along = |(window, &extent, position, tap): (&Window, &usize, &usize, &usize)| {
        let place = (position * window.stride + tap * window.dilation) as i64 - window.padding.low;
        let element = usize::try_from(place).ok()? / (window.padding.interior + 1);
        (element < extent && element * (window.padding.interior + 1) == place as usize).then_some(element)
    };
    izip!(windows, shape, position, tap).map(along).collect()
}

/// The element that lies at `values[i]` along `axes[i]`.
fn at(x: &Tensor, axes: &[usize], values: &[usize]) -> f64 {
    let stride = |axis: usize| x.ty().shape[axis + 1..].iter().product::<usize>();
    x.element(axes.iter().zip(values).map(|(&axis, value)| value * stride(axis)).sum::<usize>()).to_f64(x.ty().dtype)
}

fn indices(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    shape.iter().map(|&extent| 0..extent).multi_cartesian_product()
}

fn tabulate(ty: &TensorType, element: impl Fn(&[usize]) -> f64) -> Tensor {
    Tensor::from_f64(ty.clone(), indices(&ty.shape).map(|index| element(&index)))
}
