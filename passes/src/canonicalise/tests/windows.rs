//! Interior and negative padding, exhaustively along one axis.

use fusewright_graph::{Conv, DType, Graph, Id, Op, Padding, Precision, Reducer, Window};
use itertools::iproduct;

use super::{Sketch, becomes, checked, formula};
use crate::canonicalise::canonicalise;

/// Convolves an image of four channels into six, in two groups, with the same window along each of its axes.
pub(super) fn conv(s: &Sketch, image: &[usize], window: Window) -> Id {
    let axes = || (0..image.len() + 2).collect();
    let (windows, dtype, precision) = (vec![window; image.len()], DType::F32, Precision::Default);
    let conv =
        Conv { input: axes(), filter: axes(), output: axes(), windows, groups: 2, transposed: false, dtype, precision };
    let x = s.input("x", &[&[2, 4], image].concat());
    s.push(Op::Conv(Box::new(conv)), &[x, s.weight("w", &[vec![6, 2], vec![window.size; image.len()]].concat())])
}

pub(super) fn upsampling(size: usize, low: i64, high: i64, interior: usize) -> Window {
    Window { size, padding: Padding { low, high, interior }, ..Window::UNIT }
}

fn paddings(extent: usize) -> impl Iterator<Item = Padding> {
    let all = iproduct!(-4..5, -4..5, 0..3).map(|(low, high, interior)| Padding { low, high, interior });
    all.filter(move |padding| padding.apply(extent) >= 0)
}

#[test]
fn interior_padding_is_spelled_with_reshapes() {
    becomes("slice(reshape(pad(reshape(x), 9)))", |s| s.pad(s.input("x", &[3]), 0, 0, 2));
    becomes("pad(x, 9)", |s| s.pad(s.input("x", &[1]), 1, 0, 2));
    becomes("pad(x, 9)", |s| s.pad(s.input("x", &[3]), 1, 2, 0));
    becomes("9", |s| s.pad(s.input("x", &[3]), -4, 3, 0));
}

#[test]
fn every_small_padding_keeps_its_values() {
    for (extent, padding) in (0..4).flat_map(|extent| paddings(extent).map(move |padding| (extent, padding))) {
        let graph = Sketch::of(|s| {
            let x = s.input("x", &[extent]);
            s.output(s.pad(x, padding.low, padding.high, padding.interior));
            let windows = vec![Window { size: 2, padding, ..Window::UNIT }];
            s.push(Op::ReduceWindow { reducer: Reducer::Max, windows }, &[x])
        });
        checked(&graph, &format!("{padding:?} of {extent}"));
    }
}

#[test]
fn every_small_transposed_convolution_keeps_its_values() {
    for (extent, size) in iproduct!([0, 1, 3], 1..6) {
        for padding in paddings(extent) {
            let window = Window { size, padding, ..Window::UNIT };
            checked(&Sketch::of(|s| conv(s, &[extent], window)), &format!("{window:?} over {extent}"));
        }
    }
}

#[test]
fn phases_multiply_no_inserted_zero() {
    let graph = Sketch::of(|s| conv(s, &[5, 7], upsampling(2, 1, 1, 1)));
    let canonical = checked(&graph, "phases").0;
    let filter = "reshape(transpose(reverse(reshape(w))))";
    assert_eq!(formula(&canonical), format!("reshape(transpose(reshape(conv(x, {filter}))))"));
    assert_eq!(canonical.macs(1), graph.macs(1));
}

#[test]
fn other_convolutions_have_no_phases() {
    becomes("conv(x, w)", |s| conv(s, &[5], upsampling(3, 1, 1, 0)));
    let spread = upsampling(3, 1, 1, 1);
    for window in [Window { stride: 2, ..spread }, Window { dilation: 2, ..spread }] {
        becomes("conv(slice(reshape(pad(reshape(x), 0))), w)", |s| conv(s, &[5], window));
    }
}

#[test]
fn a_spelling_past_the_limits_is_refused() {
    let graph: Graph = Sketch::of(|s| s.pad(s.input("x", &[2]), 0, 0, 3 << 46));
    let refusal = canonicalise(&graph).unwrap_err();
    assert_eq!(refusal.place.as_str(), "line 2");
    assert_eq!(refusal.to_string(), "once spelled out, f32[2, 211106232532993] exceeds the limit of 2^48 elements");
}
