//! The algebra's forms, chosen by each chip's prices. The programs are those of the ablation in `docs/algebra.md`.

use fusewright_graph::Graph;
use fusewright_graph::testing::random_program;
use fusewright_passes::{AlgebraicRule, Compilation, Fusion, Options, Pass, SideError, compile, egraphs};
use fusewright_targets::Chip;
use itertools::Itertools;

use crate::{FAMILIES, assert_runs_as_reported, lower, scheduled, shrunken};

/// Each identity, with a program and a chip on which it pays.
const IDENTITIES: [(&str, &str, &str); 10] = [
    ("select-first", "class_token", "h100"),
    ("repeat-last", "tower", "h100"),
    ("commute-linear-maps", "transition", "h100"),
    ("reassociate-products", "linear_attention", "h100"),
    ("one-hot-to-gather", "label_loss", "h100"),
    ("distribute-product", "pairs", "h100"),
    ("join-products", "fire", "tpu-v5e"),
    ("factor-sum", "branches", "h100"),
    ("stride-to-channels", "stem", "tpu-v5e"),
    ("upsampling-to-channels", "decoder_step", "h100"),
];

pub fn forcing_every_identity() -> Options {
    let mut options = Options::default();
    IDENTITIES.iter().for_each(|(identity, ..)| options.rules.force(identity));
    options
}

fn program(name: &str) -> Graph {
    let text = std::fs::read_to_string(format!("{}/../benches/forms/{name}.fw", env!("CARGO_MANIFEST_DIR"))).unwrap();
    lower(&text, &Default::default())
}

fn compiled(graph: &Graph, chip: &str, change: impl FnOnce(&mut Options)) -> Compilation {
    let mut options = Options::default();
    change(&mut options);
    compile(graph, &Chip::builtin(chip).unwrap(), &options).unwrap()
}

#[test]
fn each_identity_is_worth_something_and_greedy_fusion_misses_it() {
    for (identity, name, chip) in IDENTITIES {
        let graph = program(name);
        let best = compiled(&graph, chip, |_| ()).latency();
        let without = compiled(&graph, chip, |options| options.rules.disable(identity)).latency();
        let greedy = compiled(&graph, chip, |options| options.fusion = Fusion::GreedyAll).latency();
        assert!(
            without / best > 1.03 && greedy / best > 1.03,
            "{identity}: {best:?}, {without:?} without, {greedy:?} greedily"
        );
    }
}

#[test]
fn one_chip_takes_a_form_that_another_refuses() {
    let graph = program("fire");
    let [gpu, tpu] = ["h100", "tpu-v5e"].map(|chip| compiled(&graph, chip, |_| ()).statistics().rules["join-products"]);
    assert_eq!([gpu.proposed, gpu.chosen, tpu.proposed, tpu.chosen], [1, 0, 1, 1]);
    let forced = compiled(&graph, "h100", |options| options.rules.force("join-products"));
    assert!(forced.latency() > compiled(&graph, "h100", |_| ()).latency());
}

/// The rule hides the maximum that lets an attention be one kernel.
#[test]
fn an_added_rule_cannot_make_a_program_slower() {
    use fusewright_graph::{BinaryOp, Id, Op, ScalarOp, Source, UnaryOp};
    struct Negate;
    impl AlgebraicRule for Negate {
        fn name(&self) -> String {
            "negate".into()
        }
        fn variables(&self) -> Vec<String> {
            vec!["a".into(), "b".into()]
        }
        fn left(&self, graph: &mut Graph, x: &[Id]) -> Result<Id, SideError> {
            Ok(graph.push(Op::Map(ScalarOp::Binary(BinaryOp::Sub)), x, Source::default())?)
        }
        fn right(&self, graph: &mut Graph, x: &[Id], _: Id) -> Result<Option<Id>, SideError> {
            let negated = graph.push(Op::Map(ScalarOp::Unary(UnaryOp::Neg)), &x[1..], Source::default())?;
            Ok(Some(graph.push(Op::Map(ScalarOp::Binary(BinaryOp::Add)), &[x[0], negated], Source::default())?))
        }
    }
    let graph = lower(include_str!("programs/attention.fw"), &Default::default());
    let with_rule = |is_forced: bool| {
        compiled(&graph, "h100", |options| {
            options.rules.add_algebraic(Negate).unwrap();
            is_forced.then(|| options.rules.force("negate"));
        })
    };
    let [plain, offered, forced] =
        [compiled(&graph, "h100", |_| ()), with_rule(false), with_rule(true)].map(|it| it.latency());
    assert!(offered <= plain && plain < forced, "{plain:?}, {offered:?}, {forced:?}");
}

#[test]
fn equal_sites_are_judged_once() {
    let layers = |count: usize| {
        let text = format!(
            "fn main(x: bf16[512, 1024]) {{ for i in 0..{count} {{
                weight w: bf16[1024, 1024]; weight a: bf16[1024, 16]; weight b: bf16[16, 1024];
                x = barrier(tanh(x @ w + x @ a @ b));
            }} return x; }}"
        );
        let statistics = compiled(&lower(&text, &Default::default()), "h100", |_| ()).statistics().clone();
        (statistics.rules["factor-sum"].chosen, statistics.searches[&Pass::Fuse].stops.values().sum::<u64>())
    };
    let [(few, searches), (many, more_searches)] = [4, 40].map(layers);
    assert_eq!((few, many, more_searches), (4, 40, searches));
}

#[test]
fn forms_and_tuples_are_alternatives_in_one_egraph() {
    let egraphs = egraphs(&program("fire"), &Chip::builtin("tpu-v5e").unwrap(), &Options::default()).unwrap();
    let site = &egraphs[0];
    let classes = site.nodes.chunk_by(|a, b| a.class == b.class).collect_vec();
    assert!(site.forms == 2 && classes.iter().any(|nodes| nodes.iter().map(|it| it.form).unique().count() == 2));
    let siblings = lower(include_str!("programs/siblings.fw"), &Default::default());
    let whole = fusewright_passes::egraphs(&siblings, &Chip::builtin("h100").unwrap(), &Options::default()).unwrap();
    assert!(whole[0].nodes.iter().any(|node| node.label == "output 1" && node.is_chosen));
}

#[test]
fn a_kernel_that_needs_one_row_of_a_product_is_not_estimated_by_all_of_them() {
    let text = "fn main(x: bf16[2048, 4096]) {
        weight up: bf16[4096, 8192]; weight down: bf16[8192, 4096]; weight head: bf16[4096, 8192];
        return (rms_norm(x + relu(x @ up) @ down) @ head)[-1:];
    }";
    let [default, exact] = [Fusion::Saturate, Fusion::Exact].map(|fusion| {
        let change = |options: &mut Options| {
            options.fusion = fusion;
            options.rules.disable("select-first");
        };
        compiled(&lower(text, &Default::default()), "h100", change).latency()
    });
    assert!(default / exact < 1.05, "{default:?} against {exact:?}");
}

#[test]
fn every_form_of_a_random_program_runs_as_reported() {
    for seed in 0..60 {
        let (graph, chip) = (random_program(seed, 50), shrunken(FAMILIES[seed as usize % 3], 64 << 10));
        let forced = compile(&graph, &chip, &forcing_every_identity()).unwrap();
        assert_runs_as_reported(&graph, &forced, &format!("seed {seed}"));
        assert_runs_as_reported(&graph, &scheduled(&graph, &chip, Fusion::Saturate), &format!("seed {seed}"));
    }
}

/// Each layer reads the concatenation of all earlier ones.
#[test]
fn the_searches_for_a_dense_block_grow_with_its_layers_alone() {
    let searches = |layers: usize| {
        let text = format!(
            "fn main(x: f16[2, 16, 14, 14]) {{ for layer in 0..{layers} {{
                weight w: f16[16, x.size(1), 3, 3];
                x = concat([x, conv2d(relu(x), w, padding=1)], 1);
            }} return x; }}"
        );
        compiled(&lower(&text, &Default::default()), "h100", |_| ()).statistics().tile_searches
    };
    let [few, many] = [10, 30].map(searches);
    assert!(many < 5 * few, "{few} and {many}");
}
