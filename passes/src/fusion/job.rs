//! A kernel to be priced: its ops, the layouts of its buffers, and the bodies that compute it.

use std::rc::Rc;

use fusewright_graph::{Graph, Id, Op, Role, Source, TensorType};
use fusewright_kernel::{Body, BuildError, Kernel};

use super::dataflow::Dataflow;
use super::group::Group;
use super::layouts::{Layouts, Reading, Variant};
use crate::program::{Order, Slot};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Job {
    Fused(Rc<Group>, Variant),
    /// A group of several roots, with the layout of each buffer.
    Merged(Rc<Group>, Vec<Order>),
    /// A copy of a value into this layout from its other one.
    Relayout(Id, Order),
}

/// How a body departs from its ops as written.
#[derive(Clone, Copy)]
pub(super) struct Form {
    pub is_online: bool,
    pub skips_tiles: bool,
    /// Whether the taps of a stencil share one tile.
    pub shares_halos: bool,
}

impl Job {
    /// A group of several roots, in the layouts that need no copy.
    pub fn merged(group: Rc<Group>, layouts: &Layouts) -> Self {
        let buffers = group.inputs().iter().chain(group.roots());
        let orders = buffers.map(|&value| layouts.read_order(value, Reading::Computed)).collect();
        Self::Merged(group, orders)
    }

    pub fn group(&self) -> Option<&Rc<Group>> {
        match self {
            Self::Fused(group, _) | Self::Merged(group, _) => Some(group),
            Self::Relayout(..) => None,
        }
    }

    /// The values that a job reads, then those that it stores, each in its layout.
    pub fn buffers(&self, layouts: &Layouts) -> Vec<Slot> {
        let slot = |(&value, order)| Slot { value, order };
        match self {
            Self::Fused(group, Variant { reads, stores }) => {
                let inputs = group.inputs().iter().map(|input| (input, layouts.read_order(*input, *reads)));
                inputs.chain([(&group.roots()[0], *stores)]).map(slot).collect()
            }
            Self::Merged(group, orders) => {
                group.inputs().iter().chain(group.roots()).zip(orders.iter().copied()).map(slot).collect()
            }
            Self::Relayout(value, order) => {
                let other = if *order == Order::Written { Order::Preferred } else { Order::Written };
                [(value, other), (value, *order)].map(slot).into()
            }
        }
    }

    /// Its bodies in the forms that are `allowed`: an online one if there is such, and the plain one unless that needs
    /// more passes. Each comes again with one load for two operands that overlap, if it has such.
    pub fn bodies(&self, flow: &Dataflow, layouts: &Layouts, allowed: Form) -> Result<Vec<(Form, Body)>, BuildError> {
        let body = match self {
            Self::Fused(group, _) | Self::Merged(group, _) => {
                Kernel::build_with(flow.graph, group.ops(), group.roots(), allowed.shares_halos)?.body
            }
            Self::Relayout(value, _) => copy_body(&flow.graph[*value].ty),
        };
        let (buffers, storage) = (self.buffers(layouts), flow.storage);
        let stored = buffers.iter().map(|slot| storage.dtype(slot.value));
        let body = body.with_layouts(buffers.iter().map(|slot| layouts.layout(slot.value, slot.order)));
        let is_retyped = storage.floats.is_some() || !stored.clone().eq(body.buffers().iter().map(|it| it.ty.dtype));
        let online = allowed.is_online.then(|| body.online()).flatten();
        let finish = |body: Body, is_online| {
            let body = if allowed.skips_tiles { body.skipping_masked_tiles() } else { body };
            let form = Form { is_online, skips_tiles: body.skips_tiles(), ..allowed };
            (form, if is_retyped { body.retyped(stored.clone(), storage.floats) } else { body })
        };
        let plain = online.as_ref().is_none_or(|online| online.has_maximum()).then_some(body);
        let forms = [(plain, false), (online, true)].into_iter().flat_map(|(body, is_online)| {
            let sharing = body.as_ref().and_then(Body::with_shared_load);
            body.into_iter().chain(sharing).map(move |body| (body, is_online))
        });
        Ok(forms.map(|(body, is_online)| finish(body, is_online)).collect())
    }
}

/// A copy of a tensor, both as written.
pub(crate) fn copy_body(ty: &TensorType) -> Body {
    let mut graph = Graph::default();
    let copy = graph
        .parameter("", Role::Input, ty.clone(), Source::default())
        .and_then(|input| graph.push(Op::Copy, &[input], Source::default()))
        .expect("the type comes from a graph");
    Kernel::build(&graph, &[copy], &[copy]).expect("a copy has no more axes than its tensor").body
}
