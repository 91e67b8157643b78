//! Adds an algebraic rule from outside the compiler: two products that share a right operand become one.
//!
//! ```sh
//! cargo run --example algebraic_rule
//! ```

use fusewright::graph::{BinaryOp, Dot, Graph, Id, Op, Precision, ScalarOp, Source};
use fusewright::rules::{AlgebraicRule, SideError};
use fusewright::{LoadOptions, Model, Options, load_chip};

const PROGRAM: &str = "fn main(x: f16[4096, 4096], y: f16[4096, 4096]) {
    weight w: f16[4096, 4096];
    return relu(x @ w + y @ w);
}";

/// `a @ w + b @ w` is `(a + b) @ w`.
struct FactorProduct;

impl AlgebraicRule for FactorProduct {
    fn name(&self) -> String {
        "factor-product".into()
    }

    fn variables(&self) -> Vec<String> {
        ["a", "b", "w"].map(String::from).into()
    }

    fn left(&self, graph: &mut Graph, variables: &[Id]) -> Result<Id, SideError> {
        let [a, b, w] = variables.try_into()?;
        let products = [product(graph, a, w)?, product(graph, b, w)?];
        sum(graph, products)
    }

    fn right(&self, graph: &mut Graph, variables: &[Id], _: Id) -> Result<Option<Id>, SideError> {
        let [a, b, w] = variables.try_into()?;
        // The guard: a sum of narrow integers may overflow, where their products are widened first.
        if !graph[a].ty.dtype.is_float() {
            return Ok(None);
        }
        let both = sum(graph, [a, b])?;
        product(graph, both, w).map(Some)
    }
}

fn sum(graph: &mut Graph, terms: [Id; 2]) -> Result<Id, SideError> {
    Ok(graph.push(Op::Map(ScalarOp::Binary(BinaryOp::Add)), &terms, Source::default())?)
}

/// Contracts the last axis of `x` with the first of `w`.
fn product(graph: &mut Graph, x: Id, w: Id) -> Result<Id, SideError> {
    let last = graph[x].ty.rank().checked_sub(1).ok_or("a product needs an axis")?;
    let contract = [vec![last].into(), vec![0].into()];
    let dot = Dot { batch: Default::default(), contract, dtype: graph[x].ty.dtype, precision: Precision::Default };
    Ok(graph.push(Op::Dot(Box::new(dot)), &[x, w], Source::default())?)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (model, chip) = (Model::parse("sum.fw", PROGRAM, &LoadOptions::default())?, load_chip("h100", &[])?);
    let mut options = Options::default();
    let without = model.compile(&chip, &options)?.report().latency_s;
    options.rules.add_algebraic(FactorProduct)?;
    let with = model.compile(&chip, &options)?.report().latency_s;

    println!("estimated {:.0} us without the rule, and {:.0} us with it", without * 1e6, with * 1e6);
    assert_eq!(2 * model.clone().simplify(&options)?.graph().macs(1), model.graph().macs(1));
    assert!(with < without);
    Ok(())
}

#[test]
fn the_rule_halves_the_products() {
    main().unwrap();
}
