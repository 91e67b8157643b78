//! Rules that are switched off or added, limits on the search, statistics, and a schedule's printed forms.

use fastrand::Rng;
use fusewright_graph::testing::{assert_close, random_arguments, random_program};
use fusewright_graph::{Graph, Id, Op, ScalarOp, Source, UnaryOp, interpret};
use fusewright_passes::{
    AlgebraicRule, Annotated, Compilation, CompileError, Fusion, Options, Pass, Proposal, SideError, Stop, compile,
    simplify,
};
use fusewright_targets::Chip;
use itertools::Itertools;

use crate::{FAMILIES, assert_runs_as_reported, lower, shrunken};

const ATTENTION: &str = include_str!("programs/attention.fw");
const CONVOLUTIONS: &str = include_str!("programs/convolutions.fw");
const RESIDUAL_NORM: &str = include_str!("programs/residual_norm.fw");
const SIBLINGS: &str = include_str!("programs/siblings.fw");
const LAYER: &str = "fn main(x: f16[64, 64]) { weight w: f16[64, 64]; return sort(tanh(x @ w)); }";

fn try_on_h100(source: &str, change: impl FnOnce(&mut Options)) -> Result<Compilation, CompileError> {
    let mut options = Options::default();
    change(&mut options);
    compile(&lower(source, &fusewright_lang::Options::default()), &Chip::builtin("h100").unwrap(), &options)
}

fn on_h100(source: &str, change: impl FnOnce(&mut Options)) -> Compilation {
    try_on_h100(source, change).unwrap()
}

/// Proposed, pruned and chosen.
fn counts(schedule: &Compilation, rule: &str) -> [u64; 3] {
    let candidates = schedule.statistics().rules.get(rule).copied().unwrap_or_default();
    [candidates.proposed, candidates.pruned, candidates.chosen]
}

fn ops(schedule: &Compilation) -> String {
    schedule.kernels().iter().map(|kernel| &kernel.ops).join(", ")
}

fn find(graph: &Graph, op: &str) -> Id {
    graph.ids().find(|&id| graph[id].op.name() == op).unwrap()
}

#[test]
fn a_rule_that_is_chosen_saves_time_and_proposes_nothing_when_it_is_off() {
    let cases = [
        ("absorb-producer", ATTENTION),
        ("change-layout", CONVOLUTIONS),
        ("online-reduction", ATTENTION),
        ("skip-masked-tiles", ATTENTION),
        ("merge-outputs", SIBLINGS),
    ];
    for (rule, source) in cases {
        let (on, off) = (on_h100(source, |_| ()), on_h100(source, |options| options.rules.disable(rule)));
        let [proposed, pruned, chosen] = counts(&on, rule);
        assert!(chosen > 0 && pruned + chosen <= proposed, "{rule}: {proposed}, {pruned}, {chosen}");
        assert_eq!(counts(&off, rule), [0; 3], "{rule}");
        assert!(on.latency() < off.latency(), "{rule}");
    }
}

#[test]
fn no_other_rule_or_mode_brings_back_what_is_off() {
    let without = |source, rule| on_h100(source, |options| options.rules.disable(rule));
    let apart = without(RESIDUAL_NORM, "absorb-producer");
    assert!(apart.kernels().iter().all(|kernel| kernel.ops.names.len() == kernel.outputs), "{:?}", ops(&apart));
    assert!(without(CONVOLUTIONS, "change-layout").kernels().iter().all(|kernel| kernel.layout() == "as written"));
    assert!(without(SIBLINGS, "merge-outputs").kernels().iter().all(|kernel| kernel.outputs == 1));
}

#[test]
fn saturation_finds_an_attention_without_seeds_or_glue() {
    let usual = on_h100(ATTENTION, |_| ());
    for rule in ["priority-fusion", "glue-chains"] {
        let off = on_h100(ATTENTION, |options| options.rules.disable(rule));
        assert!(counts(&usual, rule)[0] > 0 && counts(&off, rule) == [0; 3], "{rule}");
        assert_eq!(ops(&off), ops(&usual), "{rule}");
    }
}

#[test]
fn bad_options_are_refused() {
    let refusal = |change: fn(&mut Options)| try_on_h100(LAYER, change).unwrap_err().to_string();
    assert_eq!(refusal(|options| options.rules.disable("absorb")), "there is no rule `absorb`");
    assert_eq!(refusal(|options| options.beam = Some(65)), "the beam may be at most 64");
    let namesake = refusal(|options| options.rules.add_fusion("merge-outputs", |_| Vec::new()));
    assert_eq!(namesake, "two rules have the name `merge-outputs`");
}

#[test]
fn a_narrower_beam_makes_a_smaller_egraph() {
    let nodes = |beam| on_h100(ATTENTION, |options| options.beam = beam).statistics().searches[&Pass::Fuse].nodes;
    assert_eq!(nodes(None), nodes(Some(3)));
    assert!(nodes(Some(0)) <= nodes(None) && nodes(None) < nodes(Some(16)));
}

#[test]
fn the_node_limit_stops_the_search_with_a_warning() {
    let [whole, cut] = [None, Some(10)].map(|limit| on_h100(ATTENTION, |options| options.node_limit = limit));
    for (schedule, stop) in [(&whole, Stop::Saturated), (&cut, Stop::NodeLimit)] {
        assert_eq!(schedule.statistics().searches[&Pass::Fuse].stops, [(stop, 1)].into());
        let warns = schedule.warnings().iter().any(|warning| warning.contains("kernels stopped at its node limit"));
        assert_eq!(warns, stop == Stop::NodeLimit);
    }
    assert!(counts(&cut, "absorb-producer")[0] < counts(&whole, "absorb-producer")[0]);
}

#[test]
fn an_exact_extractor_says_that_it_is_optimal() {
    let exact = on_h100(LAYER, |options| options.fusion = Fusion::Exact);
    assert_eq!(exact.statistics().searches[&Pass::Extract].stops, [(Stop::Optimal, 1)].into());
}

#[test]
fn an_added_rule_fuses_what_it_may_and_the_rest_is_pruned() {
    let far = lower(ATTENTION, &fusewright_lang::Options::default()).ids().next_back().unwrap();
    let epilogue = move |graph: &Graph| {
        let [dot, tanh, sort, input] = ["dot", "tanh", "sort", "parameter"].map(|op| find(graph, op));
        let illegal = [(vec![tanh], vec![sort]), (vec![input], vec![dot]), (vec![dot], vec![]), (vec![], vec![far])];
        let all = [(vec![dot], vec![tanh]), (vec![dot], vec![tanh])].into_iter().chain(illegal);
        all.map(|(ops, roots)| Proposal::new(ops, roots)).collect()
    };
    let [on, off] = [false, true].map(|is_off| {
        on_h100(LAYER, |options| {
            options.rules.disable("absorb-producer");
            options.rules.add_fusion("epilogue", epilogue);
            is_off.then(|| options.rules.disable("epilogue"));
        })
    });
    assert_eq!((&*ops(&on), counts(&on, "epilogue")), ("dot+tanh, sort", [6, 5, 1]));
    assert_eq!((&*ops(&off), counts(&off, "epilogue")), ("dot, tanh, sort", [0; 3]));
}

#[test]
fn an_added_rule_cannot_merge_kernels_that_wait_for_a_third() {
    let schedule = on_h100("fn main(x: f32[64], y: f32[64]) { return sin(sort(exp(x))), cos(y); }", |options| {
        let pair = |graph: &Graph, ops: [&str; 2]| Proposal::new([], ops.map(|op| find(graph, op)));
        options.rules.add_fusion("pairs", move |graph| vec![pair(graph, ["exp", "sin"]), pair(graph, ["sin", "cos"])]);
    });
    assert_eq!((&*ops(&schedule), counts(&schedule, "pairs")), ("exp, sort, sin+cos", [2, 0, 1]));
}

/// An island ends before a constant or an iota, but the e-graph of added rules holds them as nodes.
#[test]
fn built_in_rules_pass_over_an_op_with_no_operand() {
    struct AbsOnce;
    impl AlgebraicRule for AbsOnce {
        fn name(&self) -> String {
            "abs-once".into()
        }
        fn variables(&self) -> Vec<String> {
            vec!["x".into()]
        }
        fn left(&self, graph: &mut Graph, x: &[Id]) -> Result<Id, SideError> {
            let once = graph.push(Op::Map(ScalarOp::Unary(UnaryOp::Abs)), x, Source::default())?;
            Ok(graph.push(Op::Map(ScalarOp::Unary(UnaryOp::Abs)), &[once], Source::default())?)
        }
        fn right(&self, graph: &mut Graph, _: &[Id], left: Id) -> Result<Option<Id>, SideError> {
            Ok(Some(graph[left].operands[0]))
        }
    }
    let text = r#"fwir 1
        %w = weight name="w" : f32[4, 4]
        %rows = iota axis=0 : f32[4, 4]
        %once = abs(%w) : f32[4, 4]
        %twice = abs(%once) : f32[4, 4]
        %y = dot(%rows, %twice) contract=[[1], [0]] : f32[4, 4]
        return %y"#;
    let (graph, mut options) = (fusewright_lang::ir::parse("test.fwir", text).unwrap(), Options::default());
    options.rules.add_algebraic(AbsOnce).unwrap();
    let simplified = simplify(&graph, &options, &mut Default::default()).unwrap();
    assert_eq!(simplified.ids().map(|id| simplified[id].op.name()).join(" "), "parameter iota abs dot");
}

/// Any sets of nearby nodes, with up to three roots.
fn at_random(graph: &Graph) -> Vec<Proposal> {
    let (mut rng, ids) = (Rng::with_seed(graph.len() as u64), graph.ids().collect_vec());
    let proposal = |nearby: &[Id]| {
        let (ops, roots) = (rng.usize(..4), rng.usize(1..4));
        Proposal::new(
            rng.choose_multiple(nearby, ops).into_iter().copied(),
            rng.choose_multiple(nearby, roots).into_iter().copied(),
        )
    };
    ids.windows(4).chain(ids.windows(12)).map(proposal).collect()
}

#[test]
fn whatever_is_proposed_or_off_a_schedule_and_its_printed_ir_keep_the_values() {
    const SEEDS: u64 = 120;
    let mut chosen = 0;
    for seed in 0..SEEDS {
        let (graph, mut rng, mut options) = (random_program(seed, 40), Rng::with_seed(seed), Options::default());
        options.rules.list().iter().filter(|_| rng.usize(..3) == 0).for_each(|rule| options.rules.disable(&rule.name));
        options.rules.add_fusion("at-random", at_random);
        options.node_limit = (seed % 5 == 0).then_some(40);
        let (chip, context) = (shrunken(FAMILIES[seed as usize % 3], 64 << 10), format!("seed {seed}"));
        let schedule = compile(&graph, &chip, &options).unwrap();
        assert_runs_as_reported(&graph, &schedule, &context);
        chosen += counts(&schedule, "at-random")[2];

        let hoisted = Annotated::hoisted(&simplify(&graph, &options, &mut Default::default()).unwrap());
        let arguments = random_arguments(&graph, 0);
        for Annotated { graph: joined, remarks, .. } in
            [hoisted, Annotated::scheduled(&schedule, true)].map(Result::unwrap)
        {
            let text = fusewright_lang::ir::print_with_comments(&joined, &remarks);
            let parsed = fusewright_lang::ir::parse("printed.fwir", &text).unwrap();
            assert_close(&interpret(&parsed, &arguments).unwrap(), &interpret(&graph, &arguments).unwrap(), &context);
        }
    }
    assert!(chosen > SEEDS, "{chosen}");
}

#[test]
fn the_text_of_a_schedule_ignores_line_numbers() {
    let sources = [CONVOLUTIONS, include_str!("programs/cache.fw")];
    let texts = sources.map(|source| on_h100(source, |_| ()).module().to_string());
    assert_eq!(on_h100(&format!("\n\n{CONVOLUTIONS}"), |_| ()).module().to_string(), texts[0]);
    insta::assert_snapshot!(texts.join("\n"));
}
