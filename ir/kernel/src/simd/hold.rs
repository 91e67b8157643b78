//! Decides which element-wise tiles of a nest are kept in scratch. The rest are computed where they are read.

use fusewright_graph::{BinaryOp, ScalarOp, UnaryOp};

use crate::body::{Binding, Node, Term};
use crate::nest::Nest;
use crate::{AxisSet, Body};

/// A value that takes at most this many instructions from memory is cheaper to repeat than to store and load.
const TRIVIAL: usize = 3;

/// An operand whose elements are each multiplied at most this often stays in registers for all of them.
pub(super) const FEW_USES: usize = 4;

/// The sweep, or the window within one, that evaluates a tile.
#[derive(Clone, Copy, PartialEq)]
struct Site {
    /// Tells sites apart: the tile that is computed, or else a store, counted on from the tiles.
    root: usize,
    scope: usize,
    /// A tile that lacks one of these would be computed again for each of its positions.
    axes: AxisSet,
}

#[derive(Clone, Copy, PartialEq)]
enum Uses {
    None,
    Once(Site),
    Repeated,
}

/// By tile, whether it is an element-wise value or a window that has a scratch tile of its own.
pub(super) fn held(body: &Body, nest: &Nest) -> Vec<bool> {
    let (efforts, count) = (efforts(body, nest), nest.tiles.len());
    let (mut uses, mut held, mut staged) = (vec![Uses::None; count], vec![false; count], vec![false; count]);
    let note = |uses: &mut [Uses], tile: usize, new: Uses| {
        uses[tile] = if uses[tile] == Uses::None || uses[tile] == new { new } else { Uses::Repeated };
    };
    for (position, (write, store)) in nest.writes.iter().zip(&body.stores).enumerate() {
        let site = Site { root: count + position, scope: write.scope, axes: store.axes };
        write.operands.iter().for_each(|&tile| note(&mut uses, tile, Uses::Once(site)));
    }
    let own_site = |id: usize, more: AxisSet| {
        let tile = &nest.tiles[id];
        Uses::Once(Site { root: id, scope: tile.at.scope, axes: body.facts(tile.value).axes | more })
    };
    for (id, tile) in nest.tiles.iter().enumerate().rev() {
        let (node, operands) = (body.node(tile.value), &tile.at.operands);
        let is_once = matches!(uses[id], Uses::Once(site)
            if site.scope == tile.at.scope && site.axes.is_subset(body.facts(tile.value).axes));
        held[id] = !is_once && efforts[id] > TRIVIAL && matches!(node, Node::Map(..) | Node::Window { .. });
        let inherited = if held[id] { own_site(id, AxisSet::EMPTY) } else { uses[id] };
        for (position, &operand) in operands.iter().enumerate() {
            let new = match node {
                Node::Fold(_) if is_staged(body, nest, id, operand) => {
                    staged[operand] = true;
                    own_site(operand, AxisSet::EMPTY)
                }
                Node::Fold(fold) => own_site(id, fold.axes),
                Node::RunningMax(over, _) => own_site(id, *over),
                Node::Window { bindings, .. } if position == 0 => {
                    let overlaps = bindings.iter().any(|binding| overlaps(body, binding));
                    let axes = body.facts(nest.tiles[operand].value).axes;
                    let site = Site { root: count + nest.writes.len() + id, scope: tile.at.scope, axes };
                    let repeats = overlaps && (held[id] || !staged[id]) || inherited == Uses::Repeated;
                    if repeats { Uses::Repeated } else { Uses::Once(site) }
                }
                _ => inherited,
            };
            note(&mut uses, operand, new);
        }
    }
    held
}

/// Whether a fold's operand must be computed into scratch first, so that the fold's inner loop only loads.
pub(super) fn is_staged(body: &Body, nest: &Nest, fold: usize, operand: usize) -> bool {
    let Node::Fold(own) = body.node(nest.tiles[fold].value) else { return false };
    let slides = matches!(body.node(nest.tiles[operand].value), Node::Window { bindings, .. }
        if bindings.iter().any(|binding| overlaps(body, binding)));
    let is_reused = matches!(own.term, Term::Product { .. }) && uses(body, nest, fold, operand) > FEW_USES;
    (slides || is_reused) && !is_plain(body, nest, operand)
}

/// How many terms of a fold read each position of an operand.
pub(super) fn uses(body: &Body, nest: &Nest, fold: usize, operand: usize) -> usize {
    let [fold, operand] = [fold, operand].map(|tile| body.facts(nest.tiles[tile].value).axes);
    (fold - operand).iter().fold(1, |uses, axis| body.extent(axis).saturating_mul(uses))
}

/// Whether a window reads some position more than once, as a convolution's does.
pub(super) fn overlaps(body: &Body, binding: &Binding) -> bool {
    binding.axes.len() == 1 && !binding.index.is_injective(&body.axes)
}

/// Whether a tile is read from memory at a linear address, with no test and at most a change of type.
fn is_plain(body: &Body, nest: &Nest, tile: usize) -> bool {
    let source = || is_plain(body, nest, nest.tiles[tile].at.operands[0]);
    let is_inside = |binding: &Binding| {
        let (low, high) = binding.index.range(&body.axes).into_inner();
        matches!(binding.axes[..], [axis] if low >= 0 && high < body.extent(axis) as i64)
    };
    match body.node(nest.tiles[tile].value) {
        Node::Load(_) | Node::Fold(_) | Node::RunningMax(..) | Node::Constant(..) => true,
        Node::Map(ScalarOp::Convert(_), _) => source(),
        Node::Window { bindings, .. } => bindings.iter().all(is_inside) && source(),
        Node::Map(..) | Node::Index(..) => false,
    }
}

/// By tile, roughly the instructions that compute it from memory.
fn efforts(body: &Body, nest: &Nest) -> Vec<usize> {
    use {BinaryOp as B, UnaryOp as U};
    let mut efforts: Vec<usize> = Vec::with_capacity(nest.tiles.len());
    for tile in &nest.tiles {
        let own = match body.node(tile.value) {
            Node::Map(ScalarOp::Unary(U::Neg | U::Abs | U::Not), _) | Node::Window { .. } => 1,
            Node::Map(ScalarOp::Unary(_) | ScalarOp::Binary(B::Div | B::Rem | B::Pow | B::Atan2), _) => TRIVIAL + 1,
            Node::Map(..) => 1,
            _ => 0,
        };
        let below = tile.at.operands.iter().fold(0, |sum, &operand| efforts[operand].saturating_add(sum));
        efforts.push(if own == 0 { 0 } else { below.saturating_add(own) });
    }
    efforts
}
