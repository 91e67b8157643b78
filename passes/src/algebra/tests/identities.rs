//! Each identity has a file in `cases`. It is tried alone and forced, so that no cost hides what it makes.

use std::fmt::Write;

use fusewright_graph::testing::{assert_close, random_arguments, random_program};
use fusewright_graph::{Graph, Id, Op, Source, interpret};
use fusewright_kernel::Numerics;
use itertools::Itertools;

use super::{cases_of, lower, ops_of_a_run};
use crate::algebra::identities::IDENTITIES;
use crate::algebra::{identity_names, simplify};
use crate::canonicalise::Transcript;
use crate::{Options, Statistics};

#[test]
fn each_identity_fires_where_it_should_and_nowhere_else() {
    for identity in IDENTITIES {
        let (cases, mut listing) = (cases_of(identity.name), String::new());
        for case in cases.split("\n\n") {
            let (graph, title) = (lower(case), case.lines().next().unwrap());
            for (numerics, may_fire) in [(Numerics::Relaxed, true), (Numerics::Strict, identity.exact)] {
                let [before, after] =
                    [&[][..], &[identity.name]].map(|forced| checked(&graph, forced, numerics, case).0);
                assert_eq!(
                    before != after,
                    may_fire && title.starts_with("// Fires"),
                    "{}, {numerics}: {case}",
                    identity.name
                );
                if numerics == Numerics::Relaxed {
                    let after = if before == after { String::new() } else { format!("=> {}\n", ops_of_a_run(&after)) };
                    writeln!(listing, "{title}\n   {}\n{after}", ops_of_a_run(&before)).unwrap();
                }
            }
        }
        insta::assert_snapshot!(identity.name, listing);
    }
}

/// That is what `vmap` makes of a dynamic slice. Random starts also lie outside, where a block is clamped whole.
#[test]
fn several_long_blocks_are_selected_first() {
    for (axes, sizes) in [([0, 1], [1, 3, 5]), ([1, 0], [1, 3, 5]), ([0, 1], [2, 1, 5]), ([2, 1], [4, 1, 2])] {
        let mut graph = lower("fn main(x: f32[4, 12, 6], w: f32[6, 5], i: i32[2], j: i32[2]) { return tanh(x @ w); }");
        let [table, i, j] = [graph.outputs()[0].value, graph.parameters()[2].id, graph.parameters()[3].id];
        let gather = Op::Gather { axes: axes[..].into(), sizes: sizes[..].into() };
        let picked = graph.push(gather, &[table, i, j], Source::default()).unwrap();
        let graph = with_only(&graph, picked);
        let statistics = checked(&graph, &["select-first"], Numerics::Strict, &format!("{axes:?} {sizes:?}")).1;
        assert_eq!(statistics.rules["select-first"].chosen, 1, "{axes:?} {sizes:?}");
    }
}

fn with_only(graph: &Graph, output: Id) -> Graph {
    let mut transcript = Transcript::new(graph);
    graph.ids().for_each(|id| transcript.copy(id).unwrap());
    let output = transcript.counterpart(output);
    transcript.graph.output(output);
    transcript.graph
}

#[test]
fn random_programs_keep_their_values() {
    let all = identity_names().collect_vec();
    for seed in 0..300 {
        checked(&random_program(seed, 60), &all, Numerics::Relaxed, &format!("seed {seed}"));
    }
}

/// Each step keeps the rank, and every extent is often equal to another, so that only the values show a wrong axis.
#[test]
fn random_chains_keep_their_values_and_meet_every_identity() {
    const STEPS: &[&str] = &[
        "x = transpose(x, [0, 3, 1, 2]);",
        "x = x.reshape(-1, x.size(1), 1, x.size(3));",
        "x = tanh(x) * x;",
        "x = softmax(x, @);",
        "x = cumsum(flip(x, @), @);",
        "x = pad(x, [1, 0, 0, 2]);",
        "weight w#: f32[x.size(3), 4]; weight b#: f32[4]; x = x @ w# + b#;",
        "weight w#: f32[x.size(3), 2]; x = (x.reshape(-1, x.size(3)) @ w#).reshape(x.size(0), x.size(1), -1, 2) * 0.5;",
        "weight w#: f32[3, x.size(2)]; x = w# @ x;",
        "x = x @ (transpose(x, 2, 3) @ x) / 9;",
        "weight w#: f32[3, x.size(1), 1, 1]; x = conv2d(x, w#);",
        "weight w#: f32[2, x.size(1), 3, 2]; x = conv2d(x, w#, padding=1);",
        "weight w#: f32[4, x.size(1), 3, 4]; x = conv2d(x, w#, stride=[2, 3], padding=[1, 2]);",
        "weight w#: f32[2, x.size(1), 1, 1]; weight v#: f32[2, x.size(1), 3, 3]; x = conv2d(x, w#) + conv2d(x, v#, padding=2, dilation=2);",
        "weight w#: f32[1, x.size(1), 1, 3]; weight v#: f32[2, x.size(1), 3, 1];
         x = concat([relu(conv2d(x, w#, padding=[0, 1])), relu(conv2d(x, v#, padding=[1, 0]))], 1);",
        "x = concat([x, broadcast_to(sin(sum(x, @, true)), x.shape)], @);",
        "x = resize(x, scale_factor=2);",
        r#"x = resize(x, size=[2 * x.size(2), 5], mode="bilinear");"#,
        "x = mean(x, @, true);",
        "x = avg_pool2d(x, 2, padding=1);",
        "x = x[:, :, -1:, ::2];",
        "x = x[:, floor_divide(x.size(1), 2):];",
        "x = x[:, :, ids[:2]];",
        "x = x[ids[:2], :, ids[1:]][:, None];",
        "x = x[:, ids[0]][:, None];",
        "x = take_along_axis(x, broadcast_to(ids[:2, None], [x.size(0), 1, 2, 1]), 2);",
        "weight w#: f32[5, x.size(1), 1, 1]; weight v#: f32[2, 5, 2, 2]; x = conv2d(conv2d(x, w#), v#, padding=1);",
        "x = one_hot(ids, x.size(2), dtype=f32) @ x;",
    ];
    let (all, mut statistics) = (identity_names().collect_vec(), Vec::new());
    for seed in 0..1200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut step = |step: usize| {
            let text = rng.choice(STEPS).unwrap().replace('#', &step.to_string());
            text.replace(", @", &format!(", {}", rng.usize(..4)))
        };
        let source =
            format!("fn main(x: f32[4, 4, 4, 4], ids: i32[3]) {{\n{}\nreturn x; }}", (0..4).map(&mut step).join("\n"));
        statistics.push(checked(&lower(&source), &all, Numerics::Relaxed, &source).1);
    }
    for name in all {
        let chosen: u64 = statistics.iter().filter_map(|it| it.rules.get(name)).map(|it| it.chosen).sum();
        assert!(chosen >= 5, "too easy: `{name}` was chosen {chosen} times");
    }
}

/// The graph with these identities forced and no other, once it is known to compute the same.
#[track_caller]
fn checked(graph: &Graph, forced: &[&str], numerics: Numerics, context: &str) -> (Graph, Statistics) {
    let (mut options, mut statistics) = (Options { numerics, ..Options::default() }, Statistics::default());
    identity_names()
        .for_each(|it| if forced.contains(&it) { options.rules.force(it) } else { options.rules.disable(it) });
    let (simplified, arguments) = (simplify(graph, &options, &mut statistics).unwrap(), random_arguments(graph, 0));
    assert_close(&interpret(&simplified, &arguments).unwrap(), &interpret(graph, &arguments).unwrap(), context);
    (simplified, statistics)
}
