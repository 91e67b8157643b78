//! A new fusion rule, from outside the compiler: `cargo run --example fusion_rule`.
//!
//! The built-in rules merge two kernels only if they share a tensor. An optimiser's updates share none, so each is a
//! launch of its own, however small. This rule offers them as one, as PyTorch's `foreach` ops do.

use fusewright::graph::{Graph, Op};
use fusewright::rules::Proposal;
use fusewright::tensors::Arguments;
use fusewright::{Error, LoadOptions, Model, Options, load_chip};

const PROGRAM: &str = "
fn step(w, gradient) { return w - 0.01 * gradient; }

fn main(a: f32[64, 64], da: f32[64, 64], b: f32[256], db: f32[256], c: f32[32, 8], dc: f32[32, 8]) {
    return step(a, da), step(b, db), step(c, dc);
}";

/// One kernel for the program's element-wise results, eight at a time, which is the most that a kernel stores.
fn batch_results(graph: &Graph) -> Vec<Proposal> {
    let results = graph.outputs().iter().map(|output| output.value);
    let element_wise: Vec<_> = results.filter(|&value| matches!(graph[value].op, Op::Map(_))).collect();
    // A chain of light ops goes wherever its end does, so there is no op to name but the roots.
    element_wise.chunks(8).map(|roots| Proposal::new([], roots.iter().copied())).collect()
}

fn main() -> Result<(), Error> {
    let model = Model::parse("step.fw", PROGRAM, &LoadOptions::default())?;
    let (chip, mut options) = (load_chip("h100", &[])?, Options::default());
    let before = model.compile(&chip, &options)?.report();

    options.rules.add_fusion("batch-results", batch_results);
    let compiled = model.compile(&chip, &options)?;
    let (after, rule) = (compiled.report(), &compiled.statistics().rules["batch-results"]);
    print!("{}", compiled.to_text());
    println!(
        "{} kernels became {}, and an estimated {:.1}x as fast",
        before.kernel_count,
        after.kernel_count,
        before.latency_s / after.latency_s
    );
    assert_eq!((before.kernel_count, after.kernel_count), (3, 1));
    assert_eq!((rule.proposed, rule.pruned, rule.chosen), (1, 0, 1));

    let mut random = Arguments::default();
    random.seed = Some(0);
    let arguments = random.bind(&model)?.tensors;
    assert_eq!(compiled.run(&arguments)?.0, model.run(&arguments)?);
    Ok(())
}

#[test]
fn the_rule_saves_launches_and_keeps_the_values() -> Result<(), Error> {
    main()
}
