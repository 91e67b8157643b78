//! The factors of a value's axes along which it does not change, as after a broadcast or a nearest upsampling.

use fusewright_graph::Op;
use smallvec::SmallVec;

use super::egraph::{Class, EGraph, Node};
use super::place::Place;

pub(super) type Places = SmallVec<[Place; 2]>;

/// By node of an e-graph, as far as anything has asked.
#[derive(Default)]
pub(super) struct Repeats(Vec<Places>);

impl Repeats {
    pub fn of(&mut self, g: &EGraph, x: Class) -> Places {
        while self.0.len() <= usize::from(x) {
            let places = g.node_at(self.0.len()).map(|node| self.of_node(g, &node));
            self.0.push(places.unwrap_or_default());
        }
        self.0[usize::from(x)].clone()
    }

    fn of_node(&self, g: &EGraph, node: &Node) -> Places {
        let of_operand = |position: usize| self.0.get(usize::from(node.operands[position])).map_or(&[][..], |it| it);
        let (shape, mut repeating) =
            (&g.ty(node.class).shape, (0..node.operands.len()).map(|it| !of_operand(it).is_empty()));
        match node.op() {
            Op::Reshape(_) => {
                return of_operand(0)
                    .iter()
                    .filter_map(|it| it.reshaped(&g.ty(node.operands[0]).shape, shape))
                    .collect();
            }
            Op::Broadcast { .. } => {}
            Op::Map(_) if repeating.clone().any(|repeats| !repeats) => return Places::new(),
            _ if !repeating.any(|repeats| repeats) => return Places::new(),
            _ => {}
        }
        let (types, mut found) = (g.operand_types(node), Places::new());
        for axis in (0..shape.len()).filter(|&axis| shape[axis] > 1) {
            let Some(sources) = node.op().axis_sources(&types, axis) else { continue };
            let mut common = Places::from_elem(Place::of(shape, axis), 1);
            for (position, source) in sources.into_iter().enumerate().filter_map(|(at, source)| Some((at, source?))) {
                let own = of_operand(position).iter().filter(|place| place.axis == source).map(|place| place.on(axis));
                let narrower =
                    |(a, b): (Place, Place)| if a.contains(b) { Some(b) } else { b.contains(a).then_some(a) };
                common = itertools::iproduct!(common, own).filter_map(narrower).collect();
            }
            found.extend(common);
        }
        found
    }
}
