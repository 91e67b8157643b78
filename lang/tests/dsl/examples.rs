//! The models under `examples`, and the language's page.

use fusewright_graph::{Graph, Role, Scalar, Tensor, interpret};
use fusewright_lang::Options;
use fusewright_lang::dsl::builtins;
use itertools::Itertools;

use crate::{lower_as, lower_file, read, repository};

#[test]
fn arithmetic_is_as_published() {
    let gpt2 = 1024 * (12 * (12 * 768 * 768 + 2 * 1024 * 768) + 768 * 50257);
    let llama = 32 * (2 * 4096 * (4096 + 1024) + 3 * 4096 * 14336 + 2 * 2048 * 4096) + 4096 * 128_256;
    let counts = [
        ("mlp", 784 * 4096 + 4096 * 4096 + 4096 * 10),
        ("attention", 2 * 16 * 2048 * 2048 * 128),
        ("resnet50", 4_089_184_256),
        ("mobilenet_v2", 300_774_272),
        ("gpt2", gpt2),
        ("llama3_8b_decode", llama),
        ("detector_int8", 2_416_986_624),
    ];
    for ((name, macs), batch) in counts.into_iter().cartesian_product([1, 3]) {
        assert_eq!(example(name, &[("batch", batch)]).macs(1), macs * batch as u128, "{name}");
    }
}

#[test]
fn language_models_have_their_published_sizes() {
    for (name, count) in [
        ("gpt2", 124_439_808),
        ("llama3_8b_decode", 8_030_261_248),
        ("llama3_8b_prefill", 8_030_261_248),
        ("mixtral_decode", 46_702_792_704),
    ] {
        let graph = example(name, &[]);
        let weights = graph.parameters().iter().filter(|parameter| parameter.role == Role::Weight);
        assert_eq!(weights.map(|weight| graph[weight.id].ty.elements()).sum::<usize>(), count, "{name}");
    }
}

#[test]
fn decoding_writes_one_position_of_each_cache_and_ignores_later_ones() {
    let sizes = [("layers", 1), ("width", 8), ("hidden", 8), ("heads", 2), ("groups", 1), ("head", 4)];
    let graph = example("llama3_8b_decode", &[&sizes[..], &[("context", 3), ("vocabulary", 5)]].concat());
    let run = |cache: [f64; 3]| {
        let arguments = graph.parameters().iter().zip(0..).map(|(parameter, seed)| {
            let ty = graph[parameter.id].ty.clone();
            match parameter.role {
                Role::Input => Tensor::splat(ty, Scalar::int(1)),
                Role::Weight => Tensor::random(ty, seed, 0.5),
                Role::State => Tensor::from_f64(ty, cache.into_iter().flat_map(|value| [value; 4])),
            }
        });
        interpret(&graph, &arguments.collect_vec()).unwrap()
    };
    let results = run([0.25, 9.0, 7.0]);
    assert_eq!(results.len(), 3);
    for cache in results[1..].iter().map(Tensor::to_f64) {
        assert!(cache[..4] == [0.25; 4] && !cache.contains(&9.0) && cache[8..] == [7.0; 4], "{cache:?}");
    }
    assert_eq!(results[0], run([0.25, -1.0, -2.0])[0]);
    assert_ne!(results[0], run([-1.0, 9.0, 7.0])[0]);
}

#[test]
fn the_page_lists_every_builtin() {
    let page = read(repository().join("docs/language.md"));
    let missing = builtins().filter(|signature| !page.contains(&format!("`{signature}`")));
    assert_eq!(missing.collect_vec(), [""; 0]);
}

#[test]
fn the_pages_programs_lower() {
    let page = read(repository().join("docs/language.md"));
    let programs = page.split("```rust\n").skip(1).map(|block| block.split_once("```").unwrap().0).collect_vec();
    assert!(!programs.is_empty());
    for program in programs {
        lower_as("examples/model.fw", program, &Options::default()).unwrap_or_else(|error| panic!("{error}"));
    }
}

fn example(name: &str, dims: &[(&str, i64)]) -> Graph {
    let options = dims.iter().fold(Options::default(), |options, &(dim, value)| options.with_dim(dim, value));
    let program = lower_file(&format!("examples/{name}.fw"), &options);
    assert_eq!(program.warnings, [""; 0], "{name}");
    program.graph
}
