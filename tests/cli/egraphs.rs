//! Seeing inside the search: derivations, forced rules, and exported e-graphs.

use std::fs;

use super::{Sandbox, number};

fn with_fire() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("fire.fw", include_str!("../../benches/forms/fire.fw"));
    sandbox
}

#[test]
fn explain_names_the_rules_that_won_and_prices_one_that_lost() {
    let sandbox = with_fire();
    let won = sandbox.json("explain fire.fw fire.fw:5 -t tpu-v5e");
    assert_eq!(won["kernels"][0]["derivation"][0], "join-products");
    let lost = sandbox.json("explain fire.fw fire.fw:5");
    let (rule, forced) =
        (&lost["kernels"][0]["lost_rules"][0], sandbox.json("compile fire.fw --force-rule join-products"));
    assert_eq!((&rule["rule"], &rule["latency_s"]), (&forced["options"]["forced_rules"][0], &forced["latency_s"]));
    assert!(number(&rule["latency_s"]) > number(&lost["latency_s"]));
    assert!(sandbox.stdout("explain fire.fw fire.fw:5").contains("join-products: forced, the run takes"));
    assert!(forced["warnings"].to_string().contains("with `join-products` forced a run takes"));
}

#[test]
fn a_rule_that_cannot_be_forced_or_applies_nowhere_is_named() {
    let sandbox = with_fire();
    let refused = sandbox.run("compile fire.fw --force-rule merge-outputs");
    assert!(refused.status != 0 && refused.stderr.contains("cannot be forced; those that can are select-first"));
    let idle = sandbox.json("compile fire.fw --force-rule factor-sum");
    assert!(idle["warnings"].to_string().contains("`factor-sum` is forced, and applies nowhere"));
}

#[test]
fn an_exported_egraph_reads_back_and_replaces_only_its_own_kind() {
    let sandbox = with_fire();
    for name in ["e.json", "e.json", "e.svg", "e.svg"] {
        sandbox.stdout(&format!("compile fire.fw -t tpu-v5e --egraph {name}"));
    }
    let egraph = egraph_serialize::EGraph::from_json_file(sandbox.path("e.json")).unwrap();
    assert!(
        egraph.root_eclasses.iter().all(|root| egraph.classes().contains_key(root)) && egraph.root_eclasses.len() == 2
    );
    assert!(egraph.nodes.values().flat_map(|node| &node.children).all(|child| egraph.nodes.contains_key(child)));
    assert!(egraph.nodes.values().any(|node| node.op.starts_with("conv") && *node.cost > 1.0));
    assert!(fs::read_to_string(sandbox.path("e.svg")).unwrap().contains("A site in 2 forms"));

    sandbox.write("mine.json", "{}");
    assert_eq!(sandbox.run("compile fire.fw --egraph mine.json").status, 1);
    assert!(sandbox.run("compile fire.fw --egraph e.png").stderr.contains("must end in .svg or .json"));
    sandbox.write("long.fw", "fn main(x: f32[8]) { for i in 0..200 { x = barrier(x + i); } return x; }");
    assert!(sandbox.run("compile long.fw --egraph long.svg").stderr.contains("or write a .json file"));
}
