//! Chains of products, in every order. Axes are given names, as in an einsum, so any batch and contraction will do.

use fusewright_graph::{Dims, Dot, Op};

use super::Match;
use super::transposes::pick;
use crate::algebra::egraph::{Class, EGraph, Node};

/// `(a @ b) @ c` is `a @ (b @ c)`, and back. All must have one type and precision, or a rounding would narrow.
/// The new intermediate is a product of two factors, and must be sure to lie in range, as in `f16` it never is.
pub(super) fn reassociate(g: &mut EGraph, &Match { outer, side, inner }: &Match) -> Option<Class> {
    let (Op::Dot(second), Op::Dot(first)) = (outer.op(), inner.op()) else { return None };
    let mut values = inner.operands.iter().chain(&outer.operands);
    let is_uniform = values.all(|&x| g.dtype(x) == second.dtype) && first.precision == second.precision;
    if !is_uniform {
        return None;
    }
    let mut names = 0..;
    let a = Named { value: inner.operands[0], axes: names.by_ref().take(g.ty(inner.operands[0]).rank()).collect() };
    let b = a.partner(g, first, 0, inner.operands[1], &mut names);
    let ab = Named { value: inner.class, axes: result_axes(first, [&a, &b]) };
    let c = ab.partner(g, second, side, outer.operands[1 - side], &mut names);
    let wanted = result_axes(second, in_order(side, &ab, &c));

    // `c` joins the operand that holds all that it sums over.
    let summed: Dims = pick(&ab.axes, &second.contract[side]);
    let meets_c = |x: &Named| !summed.is_empty() && summed.iter().all(|name| x.axes.contains(name));
    let (near, far) = [(&a, &b), (&b, &a)].into_iter().find(|(near, _)| meets_c(near))?;
    let joined = contract(g, outer, in_order(side, near, &c), &[&wanted[..], &far.axes].concat())?;
    let whole = contract(g, inner, in_order(side, far, &joined), &wanted)?;
    g.transpose(whole.value, whole.positions(&wanted))
}

/// A value, and a name for each of its axes.
struct Named {
    value: Class,
    axes: Dims,
}

impl Named {
    /// Names the other operand of a dot that has this one at `side`.
    fn partner(&self, g: &EGraph, dot: &Dot, side: usize, value: Class, fresh: impl Iterator<Item = usize>) -> Self {
        let mut axes: Dims = fresh.take(g.ty(value).rank()).collect();
        for pairs in [&dot.batch, &dot.contract] {
            pairs[side].iter().zip(&pairs[1 - side]).for_each(|(&own, &other)| axes[other] = self.axes[own]);
        }
        Self { value, axes }
    }

    fn positions(&self, names: &[usize]) -> Dims {
        names.iter().filter_map(|name| self.axes.iter().position(|own| own == name)).collect()
    }
}

/// Multiplies two values, and sums over the axes that they share unless those are `needed` later.
fn contract(g: &mut EGraph, like: &Node, operands: [&Named; 2], needed: &[usize]) -> Option<Named> {
    let Op::Dot(written) = like.op() else { return None };
    let shared = operands[0].axes.iter().filter(|name| operands[1].axes.contains(name));
    let (batch, summed): (Vec<usize>, Vec<usize>) = shared.partition(|name| needed.contains(name));
    let [batch, contract] = [batch, summed].map(|names| operands.map(|it| it.positions(&names)));
    let dot = Dot { batch, contract, ..**written };
    let axes = result_axes(&dot, operands);
    let product = g.add_product(like, Op::Dot(Box::new(dot)), &operands.map(|it| it.value))?;
    Some(Named { value: g.in_range(product)?, axes })
}

fn result_axes(dot: &Dot, operands: [&Named; 2]) -> Dims {
    let free = |side: usize| pick::<_, Dims>(&operands[side].axes, &dot.free_axes(side, operands[side].axes.len()));
    [pick(&operands[0].axes, &dot.batch[0]), free(0), free(1)].into_iter().flatten().collect()
}

/// Two operands, with `x` at `side`.
fn in_order<'a>(side: usize, x: &'a Named, other: &'a Named) -> [&'a Named; 2] {
    if side == 0 { [x, other] } else { [other, x] }
}
