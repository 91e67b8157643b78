//! Each rule has a file in `cases`, of programs apart by a blank line. Each says whether the rule fires or stays away.

mod identities;

use std::fmt::Write;
use std::sync::Arc;

use fusewright_graph::testing::{assert_close, random_arguments, random_program};
use fusewright_graph::{DType, Graph, Op, Role, Source, TensorType, interpret};
use fusewright_kernel::Numerics;
use fusewright_lang::{Options, dsl};
use itertools::Itertools;

use super::rules::RULES;
use crate::canonicalise::{canonicalise, hoist};
use crate::{CompileError, Statistics};

#[test]
fn each_rule_fires_where_it_should_and_nowhere_else() {
    for rule in RULES {
        let (cases, mut listing) = (cases_of(rule.name), String::new());
        for case in cases.split("\n\n") {
            let (graph, title) = (lower(case), case.lines().next().unwrap());
            for (numerics, may_fire) in [(Numerics::Relaxed, true), (Numerics::Strict, rule.exact)] {
                let fired =
                    checked(&graph, numerics, case) != simplify_without(&[rule.name], &graph, numerics).unwrap();
                assert_eq!(fired, may_fire && title.starts_with("// Fires"), "{}, {numerics}: {case}", rule.name);
            }
            let [before, after] = [canonicalise(&graph).unwrap(), simplify(&graph, Numerics::Relaxed).unwrap()];
            writeln!(listing, "{title}\n   {}\n=> {}\n", ops_of_a_run(&before), ops_of_a_run(&after)).unwrap();
        }
        insta::assert_snapshot!(rule.name, listing);
    }
}

#[test]
fn random_programs_keep_their_values() {
    let mut rewritten = 0;
    for seed in 0..400 {
        let (graph, context) = (random_program(seed, 60), format!("seed {seed}"));
        checked(&graph, Numerics::Strict, &context);
        rewritten += usize::from(checked(&graph, Numerics::Relaxed, &context) != canonicalise(&graph).unwrap());
    }
    assert!(rewritten > 40, "too easy: {rewritten} programs were rewritten");
}

/// Chains in which every value has one user, so that rules meet each other. All extents are equal, so a wrong axis
/// is well-typed and only the values show it.
#[test]
fn random_chains_keep_their_values() {
    const STEPS: &[&str] = &[
        "x = transpose(x, [0, 3, 1, 2]);",
        "x = transpose(x, [1, 0, 3, 2]);",
        "x = tanh(x);",
        "x = reshape(-reshape(x, [9, 3, 3]), [3, 3, 3, 3]);",
        "weight w#: f32[3]; x = x * w#;",
        "weight w#: f32[3, 1, 1]; x = x / (w# * w# + 1.0);",
        "weight w#: f32[3, 1, 1]; x = x - w#;",
        "weight w#: f32[3]; x = w# + x;",
        "weight w#: f32[3, 3]; x = x @ w#;",
        "weight w#: f32[3, 3, 3, 3]; x = w# @ x;",
        r#"weight w#: f32[3, 3, 3, 3]; x = einsum("abcd,dbef->aecf", x, w#);"#,
        "weight w#: f32[3, 3, 3, 3]; x = conv2d(x, w#, padding=1);",
    ];
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let body = (0..6).map(|step| rng.choice(STEPS).unwrap().replace('#', &step.to_string())).join("\n");
        let source = format!("fn main(x: f32[3, 3, 3, 3]) {{\n{body}\nreturn x; }}");
        checked(&lower(&source), Numerics::Relaxed, &source);
    }
}

#[test]
fn a_branch_is_rewritten_too() {
    let branch = lower("fn main(x: f32[2, 3]) { return exp(x.T).T; }");
    let mut graph = Graph::default();
    let operands = [("i", TensorType::scalar(DType::I32)), ("x", TensorType::new(DType::F32, &[2, 3]))]
        .map(|(name, ty)| graph.parameter(name, Role::Input, ty, Source::default()).unwrap());
    let result = graph.push(Op::Conditional(vec![Arc::new(branch)]), &operands, Source::default()).unwrap();
    graph.output(result);
    assert_eq!(ops_of_a_run(checked(&graph, Numerics::Strict, "a branch")[result].op.regions()[0]), "exp[2, 3]");
}

#[test]
fn a_product_keeps_its_line() {
    let graph = lower("fn main(x: f32[2, 3]) { weight w: f32[3, 4];\nlet y = x @ w;\nreturn y * 3.0; }");
    let folded = simplify(&graph, Numerics::Relaxed).unwrap();
    let result = folded.outputs()[0].value;
    assert_eq!((folded[result].op.name(), folded.source(result).as_str()), ("dot", "test.fw:2"));
}

#[test]
fn depth_takes_no_stack() {
    let graph = lower("fn main(x: f32[2, 3]) { for i in 0..10000 { x = (-x).T; } return x; }");
    assert!(simplify(&graph, Numerics::Strict).unwrap().len() < 10_500);
}

fn simplify(graph: &Graph, numerics: Numerics) -> Result<Graph, CompileError> {
    simplify_without(&[], graph, numerics)
}

/// Only tidies. The identities have tests of their own.
fn simplify_without(disabled: &[&str], graph: &Graph, numerics: Numerics) -> Result<Graph, CompileError> {
    let mut options = crate::Options { numerics, ..Default::default() };
    disabled.iter().copied().chain(super::identity_names()).for_each(|name| options.rules.disable(name));
    super::simplify(graph, &options, &mut Statistics::default())
}

/// A rule's file of cases, once it is known to have both kinds.
fn cases_of(rule: &str) -> String {
    let path = format!("{}/src/algebra/tests/cases/{rule}.fw", env!("CARGO_MANIFEST_DIR"));
    let cases = std::fs::read_to_string(path).unwrap();
    assert!(cases.contains("// Fires") && cases.contains("// Stays"), "{rule}");
    cases
}

fn lower(source: &str) -> Graph {
    let lowered = dsl::lower("test.fw", source, &Options::default(), &mut dsl::NoImports);
    lowered.unwrap_or_else(|error| panic!("{source}: {error:?}")).graph
}

/// The simplified graph, once it is known to be canonical, to compute the same, and to have no more products.
#[track_caller]
fn checked(graph: &Graph, numerics: Numerics, context: &str) -> Graph {
    let (canonical, simplified) = (canonicalise(graph).unwrap(), simplify(graph, numerics).unwrap());
    assert!(canonicalise(&simplified).unwrap() == simplified, "{context}: it is not canonical");
    let products = |graph: &Graph| graph.ids().filter(|&id| graph.product_macs(id) > 0).count();
    assert!(products(&simplified) <= products(&canonical), "{context}: a product is duplicated");
    let arguments = random_arguments(graph, 0);
    assert_close(&interpret(&simplified, &arguments).unwrap(), &interpret(graph, &arguments).unwrap(), context);
    simplified
}

/// The ops that are left once load time has done its part, but for those that only repeat a value.
fn ops_of_a_run(graph: &Graph) -> String {
    let run = hoist(graph).run;
    let nodes = run.ids().map(|id| &run[id]).filter(|it| !it.operands.is_empty() && it.op.name() != "broadcast");
    nodes.map(|node| format!("{}{:?}", node.op.name(), node.ty.shape)).join(" ")
}
