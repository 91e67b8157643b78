//! Rules that leave padding only one job: to add elements at the ends of an axis.

use fusewright_graph::{Conv, Id, Op, Padding, Scalar, SliceRange, Window};

use super::rewriter::{Draft, Rewriter};

/// Negative padding is a slice.
pub(super) fn crop(rw: &mut Rewriter, node: &Draft) -> Option<Id> {
    let (Op::Pad(padding), &[x, fill]) = (node.op, node.operands) else { return None };
    padding.iter().find(|axis| axis.low < 0 || axis.high < 0)?;
    let (mut ranges, mut rest) = (Vec::new(), Vec::new());
    for (axis, padding) in padding.iter().enumerate() {
        let kept = padding.kept(rw.ty(x).shape[axis]);
        if kept.is_empty() {
            return rw.repeat(fill, &node.ty.shape);
        }
        let (low, high) = (padding.position(kept.start), node.ty.shape[axis] - 1 - padding.position(kept.end - 1));
        ranges.push(SliceRange { start: kept.start, end: kept.end, step: 1 });
        rest.push(Padding { low: low as i64, high: high as i64, interior: padding.interior });
    }
    let cropped = rw.add(Op::Slice(ranges), &[x])?;
    rw.add(Op::Pad(rest), &[cropped, fill])
}

/// Interior padding follows each element along a new axis, which then merges with the old one:
/// `[a, b]` becomes `[[a, 0], [b, 0]]`, then `[a, 0, b, 0]`, and the last gap is cropped.
pub(super) fn spread(rw: &mut Rewriter, node: &Draft) -> Option<Id> {
    let (Op::Pad(padding), &[mut x, fill]) = (node.op, node.operands) else { return None };
    let axis = padding.iter().position(|axis| axis.interior > 0)?;
    let (mut shape, mut rest) = (rw.ty(x).shape.clone(), padding.clone());
    let gap = std::mem::take(&mut rest[axis].interior);
    if shape[axis] > 1 {
        let (mut split, mut gaps) = (shape.clone(), vec![Padding::default(); shape.len() + 1]);
        split.insert(axis + 1, 1);
        gaps[axis + 1].high = gap as i64;
        shape[axis] *= gap + 1;
        x = rw.reshape(x, &split)?;
        x = rw.add(Op::Pad(gaps), &[x, fill])?;
        x = rw.reshape(x, &shape)?;
        rest[axis].high -= gap as i64;
    }
    rw.add(Op::Pad(rest), &[x, fill])
}

/// A window's interior padding is a `Pad` before it, with a value that contributes nothing.
pub(super) fn spread_before_window(rw: &mut Rewriter, node: &Draft) -> Option<Id> {
    let mut op = node.op.clone();
    let (windows, axes, fill): (&mut [Window], Vec<usize>, _) = match &mut op {
        Op::ReduceWindow { reducer, windows } => {
            (windows, (0..node.ty.rank()).collect(), reducer.identity(node.ty.dtype))
        }
        Op::Conv(conv) => {
            let Conv { windows, input, transposed, .. } = &mut **conv;
            *transposed = false;
            (windows, input[2..].to_vec(), Scalar::ZERO)
        }
        _ => return None,
    };
    windows.iter().find(|window| window.padding.interior > 0)?;
    let mut gaps = vec![Padding::default(); node.ty.rank()];
    for (window, axis) in windows.iter_mut().zip(axes) {
        gaps[axis].interior = std::mem::take(&mut window.padding.interior);
    }
    let mut operands = node.operands.to_vec();
    let fill = rw.scalar(rw.ty(operands[0]).dtype, fill)?;
    operands[0] = rw.add(Op::Pad(gaps), &[operands[0], fill])?;
    rw.add(op, &operands)
}
