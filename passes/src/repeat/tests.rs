use std::sync::Arc;

use fusewright_graph::Graph;
use fusewright_kernel::Request;
use fusewright_lang::dsl::{NoImports, lower};
use fusewright_targets::Chip;
use itertools::Itertools;

use super::Repeat;
use crate::fusion::{PriceList, choose_steps};
use crate::storage::Storage;
use crate::{Fusion, Options, canonicalise};

/// Two dozen layers of `statements`, which may read the first layer's result as `first`.
fn layers(statements: &str, result: &str) -> Graph {
    let source = format!(
        "fn main(x: f32[64, 64], at: i32) {{ let first = x;
            for i in 0..24 {{ weight w: f32[64, 64]; x += gelu(layer_norm(x) @ w); {statements} if i == 0 {{ first = x; }} }}
            return {result}; }}"
    );
    canonicalise(&lower("layers.fw", &source, &Default::default(), &mut NoImports).unwrap().graph).unwrap()
}

fn storage(graph: &Graph) -> Storage {
    Storage::new(graph, &graph.parameters().iter().map(|it| graph[it.id].ty.dtype).collect_vec(), None)
}

fn shortened(graph: &Graph) -> Option<Graph> {
    Repeat::find(graph, &storage(graph))?.shortened()
}

#[test]
fn pumped_steps_are_those_that_the_whole_graph_gets() {
    let graph = layers("state cache: f32[128, 64]; cache = update(cache, x, [at, 0]);", "sum(x)");
    let (chip, short) = (Chip::builtin("h100").unwrap(), shortened(&graph).unwrap());
    assert!(3 * short.len() < 2 * graph.len());
    let [whole, short] = [&graph, &short].map(|graph| {
        let mut prices = PriceList::new(&chip, &Options::default(), &Request::default());
        choose_steps(&Arc::new(graph.clone()), storage(graph), Fusion::Greedy, &Options::default(), &mut prices)
            .unwrap()
            .0
    });
    let pumped = Repeat::find(&graph, &storage(&graph)).unwrap().pumped(&short.steps).unwrap();
    let slots =
        |steps: &[super::Step]| steps.iter().map(|step| (step.reads.clone(), step.writes.clone())).collect_vec();
    assert_eq!(slots(&pumped), slots(&whole.steps));
}

#[test]
fn layers_that_differ_are_all_kept() {
    assert!(shortened(&layers("x = x * 2;", "x")).is_some());
    assert!(shortened(&layers("x = x * (i + 2);", "x")).is_none());
}

#[test]
fn layers_that_are_read_from_afar_are_all_kept() {
    assert!(shortened(&layers("if i == 11 { first = x; }", "x + first")).is_none());
}

#[test]
fn a_layer_whose_weight_is_also_read_before_the_layers_is_kept() {
    let source = "fn w() { weight a: f32[16, 16]; return a; }
        fn main(x: f32[16, 16], y: f32[16, 16]) {
            let weights = [w() for i in range(24)];
            let early = y * weights[5];
            for a in weights { x += tanh(layer_norm(x) @ a); }
            return early + x;
        }";
    let graph = lower("early.fw", source, &Default::default(), &mut NoImports).unwrap().graph;
    assert!(shortened(&canonicalise(&graph).unwrap()).is_none());
}
