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
    /// Whether it is only one of two terms, since it has taken in a product's sum with a bias.
    is_biased: bool,
}

/// What a network may take in beyond products, views and scales.
#[derive(Clone, Copy, PartialEq)]
enum Taking {
    /// Comparisons with an iota, as factors.
    OneHots,
    /// The first sum of a product and a bias, as its product.
    Product,
    /// The same, as its bias.
    Bias,
}

#[derive(Clone)]
struct Factor {
    value: Class,
    /// In row-major order.
    indices: Vec<Index>,
}

/// `(a @ b) @ c` is `a @ (b @ c)`, through any views, splits, scales and shared values. An axis along which a factor
/// only repeats is multiplied once. A bias between two products makes the network a sum of two.
pub(super) fn reassociate(whole: &mut Whole, node: &Node) -> Option<Class> {
    let (network, ty) = (Network::collect(whole, node, Taking::Product)?, whole.egraph.ty(node.class).clone());
    let order = Order::cheapest(whole, &network).filter(|order| order.cost() < WORTHWHILE * network.written)?;
    if !network.is_biased {
        return order.build(&mut whole.egraph, &ty);
    }
    let of_bias = Network::collect(whole, node, Taking::Bias).filter(|it| it.is_biased)?;
    let other =
        Order::cheapest(whole, &of_bias).filter(|it| order.cost() + it.cost() < WORTHWHILE * network.written)?;
    let (g, wide) = (&mut whole.egraph, ty.with_dtype(ty.dtype.accumulator()));
    let [product, bias] = [order.build(g, &wide)?, other.build(g, &wide)?];
    g.binary(BinaryOp::Add, product, bias).and_then(|sum| g.convert(sum, ty.dtype))
}

/// A product with a one-hot tensor is a gather, and 0 where the position lies outside.
pub(super) fn gather_one_hot(whole: &mut Whole, node: &Node) -> Option<Class> {
    let mut network = whole.readers.compare_any().then(|| Network::collect(whole, node, Taking::OneHots))??;
    network.gather_one_hot(whole)?;
    let ty = whole.egraph.ty(node.class).clone();
    Order::cheapest(whole, &network)?.build(&mut whole.egraph, &ty)
}
