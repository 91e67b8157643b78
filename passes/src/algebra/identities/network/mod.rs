//! A network of products, sums and broadcasts is one sum over a product of factors, which can be contracted in any order.
//!
//! Associativity and commutativity as rewrites would fill the e-graph with every order. So a network is read off the
//! graph whole, with a name for each index as in an einsum, and dynamic programming finds its cheapest order.

mod collect;
mod indices;
mod one_hot;
mod order;

use fusewright_graph::{BinaryOp, DType, Precision};

use self::indices::{Index, Indices};
use self::order::Order;
use crate::algebra::egraph::{Class, Node};
use crate::algebra::whole::Whole;

/// Another order must cost at most this share of the written one.
const WORTHWHILE: f64 = 0.8;

struct Network {
    indices: Indices,
    factors: Vec<Factor>,
    /// The scalars that multiply or divide the sum.
    scales: Vec<(BinaryOp, Class)>,
    /// Those of the result, in row-major order.
    kept: Vec<Index>,
    summed: Vec<Index>,
    /// What the written order costs, with its share of each product that others read too.
    written: f64,
    /// The narrowest type that the written order rounds an intermediate to.
    rounding: Option<DType>,
    /// That of its products, if it has any.
    precision: Option<Precision>,
}

#[derive(Clone)]
struct Factor {
    value: Class,
    /// In row-major order.
    indices: Vec<Index>,
}

/// `(a @ b) @ c` is `a @ (b @ c)`, through any views, splits, scales and shared values. An axis along which a factor
/// only repeats is multiplied once.
pub(super) fn reassociate(whole: &mut Whole, node: &Node) -> Option<Class> {
    let network = Network::collect(whole, node, false)?;
    let order = Order::cheapest(whole, &network)?;
    (order.cost() < WORTHWHILE * network.written).then(|| order.build(&mut whole.egraph, node.class))?
}

/// A product with a one-hot tensor is a gather, and 0 where the position lies outside.
pub(super) fn gather_one_hot(whole: &mut Whole, node: &Node) -> Option<Class> {
    let mut network = whole.readers.compare_any().then(|| Network::collect(whole, node, true))??;
    network.gather_one_hot(whole)?;
    Order::cheapest(whole, &network)?.build(&mut whole.egraph, node.class)
}
