//! Files of rules. Those that are accepted leave the values of their own left sides unchanged.
#![no_main]

use fusewright_fuzz::{check, text_target};
use fusewright_graph::testing::{assert_close, random_arguments};
use fusewright_graph::{DType, Graph, Id, Role, Source, TensorType, interpret};
use fusewright_lang::dsl::{Rule, parse_rules};
use fusewright_passes::{AlgebraicRule, Options, SideError, Statistics, simplify};

text_target!(|text| {
    if let Err(error) = apply(text) {
        check::refusal(error);
    }
});

fn apply(text: &str) -> Result<(), SideError> {
    let (rules, mut options) = (parse_rules("input.rules", text)?, Options::default());
    rules.iter().take(4).try_for_each(|rule| options.rules.add_algebraic(Parsed(rule.clone())))?;
    for rule in rules.iter().take(4) {
        let [Some(graph), Some(wide)] = [DType::F32, DType::F64].map(|dtype| left_side(rule, dtype)) else { continue };
        let rewritten = simplify(&graph, &options, &mut Statistics::default())?;
        let arguments = random_arguments(&graph, 0);
        let (expected, precise) = (interpret(&graph, &arguments)?, interpret(&wide, &random_arguments(&wide, 0))?);
        // Where the left side gives no number, or loses it to rounding, the right may give another.
        let mut pairs = expected[0].to_f64().into_iter().zip(precise[0].to_f64());
        if pairs.all(|(x, y)| (x - y).abs() <= 1e-5 * x.abs().min(y.abs()).max(1.0)) {
            assert_close(&interpret(&rewritten, &arguments).unwrap(), &expected, "rewritten");
        }
    }
    Ok(())
}

/// The left side as a program, if that is tiny.
fn left_side(rule: &Rule, dtype: DType) -> Option<Graph> {
    let mut graph = Graph::default();
    let variables = rule.variables().iter().map(|(name, ty)| {
        let ty = ty.clone().unwrap_or(TensorType::new(dtype, &[5, 5]));
        graph.parameter(name, Role::Input, ty, Source::default()).ok()
    });
    let variables: Vec<_> = variables.collect::<Option<_>>()?;
    let left = rule.left(&mut graph, &variables).ok()?;
    graph.output(left);
    Some(graph).filter(check::is_tiny)
}

/// The root crate has the like, but is too much to build for it.
struct Parsed(Rule);

impl AlgebraicRule for Parsed {
    fn name(&self) -> String {
        self.0.name().into()
    }

    fn example(&self, variable: usize) -> Option<TensorType> {
        self.0.variables()[variable].1.clone()
    }

    fn variables(&self) -> Vec<String> {
        self.0.variables().iter().map(|variable| variable.0.clone()).collect()
    }

    fn left(&self, graph: &mut Graph, variables: &[Id]) -> Result<Id, SideError> {
        self.0.left(graph, variables).map_err(Into::into)
    }

    fn right(&self, graph: &mut Graph, variables: &[Id], left: Id) -> Result<Option<Id>, SideError> {
        self.0.right(graph, variables, left).map_err(Into::into)
    }
}
