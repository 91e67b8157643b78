//! Files of rules. Those that are accepted leave the values of their own left sides unchanged.
#![no_main]

// The root crate is too much to build for this one module.
#[path = "../../src/rules/written.rs"]
mod written;

use fusewright_fuzz::{check, text_target};
use fusewright_graph::testing::{assert_close, random_arguments};
use fusewright_graph::{DType, Graph, Role, Source, TensorType, interpret};
use fusewright_lang::dsl::parse_rules;
use fusewright_passes::{Argument, Options, RuleSchema, SideError, Sort, Statistics, simplify};
use written::Written;

text_target!(|text| {
    if let Err(error) = apply(text) {
        check::refusal(error);
    }
});

fn apply(text: &str) -> Result<(), SideError> {
    let (rules, mut options) = (parse_rules("input.rules", text)?, Options::default());
    rules.iter().take(4).try_for_each(|rule| options.rules.add_schema(Written(rule.clone())))?;
    for rule in rules.into_iter().take(4).map(Written) {
        let [Some(graph), Some(wide)] = [DType::F32, DType::F64].map(|dtype| left_side(&rule, dtype)) else { continue };
        let rewritten = simplify(&graph, &options, &mut Statistics::default())?;
        let arguments = random_arguments(&graph, 0);
        let (expected, precise) = (interpret(&graph, &arguments)?, interpret(&wide, &random_arguments(&wide, 0))?);
        // Where the left side gives no number, or loses it to rounding, the right may give another.
        let mut pairs = expected.iter().zip(&precise).flat_map(|(x, y)| x.to_f64().into_iter().zip(y.to_f64()));
        if pairs.all(|(x, y)| (x - y).abs() <= 1e-5 * x.abs().min(y.abs()).max(1.0)) {
            assert_close(&interpret(&rewritten, &arguments).unwrap(), &expected, "rewritten");
        }
    }
    Ok(())
}

/// The left side as a program, if that is tiny and has only tensors for variables.
fn left_side(rule: &Written, dtype: DType) -> Option<Graph> {
    let (mut graph, variables) = (Graph::default(), rule.variables());
    let mut arguments = vec![Argument::Tensor(TensorType::new(dtype, &[5, 5]), Role::Input); variables.len()];
    rule.declare(&mut arguments, 1, &|_| 5);
    for ((name, sort), argument) in variables.iter().zip(&arguments) {
        let (Sort::Tensor, Argument::Tensor(ty, role)) = (sort, argument) else { return None };
        graph.parameter(name, *role, ty.clone(), Source::default()).ok()?;
    }
    rule.left(&mut graph, &arguments).ok()?.into_iter().for_each(|output| graph.output(output));
    Some(graph).filter(check::is_tiny)
}
