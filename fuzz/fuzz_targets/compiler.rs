//! Well-typed random programs, on random chips and under random options. `SHOW=1` prints what an input stands for.
#![no_main]

use std::sync::LazyLock;

use fusewright_fuzz::{attempt, check, odd};
use fusewright_graph::testing::{random_arguments, random_program};
use fusewright_kernel::Numerics;
use fusewright_passes::explain::Explainer;
use fusewright_passes::{Backend, CompileError, Fusion, LayoutMode, Objective, Options, compile};
use fusewright_targets::Chip;
use itertools::Itertools;
use libfuzzer_sys::arbitrary::{Result, Unstructured};

const RETYPES: [&str; 5] = ["f8", "f64", "i8", "weights=i4", "p*=f4"];
const PINS: [&str; 6] = ["tile=1", "tile=2x3", "tile=3x2/2", "tile=1x2x2", "layout=[1,0]", "layout=[2,0,1]"];

libfuzzer_sys::fuzz_target!(|data: &[u8]| -> libfuzzer_sys::Corpus {
    attempt(data, |data| compile_and_run(&mut Unstructured::new(data)).unwrap())
});

fn compile_and_run(choices: &mut Unstructured) -> Result<()> {
    let (seed, ops) = (choices.arbitrary::<u64>()?, choices.int_in_range(1..=15)?);
    let (kind, mut options, chip) = (choices.int_in_range(0..=3)?, options(choices)?, chip(choices)?);
    let graph = match kind {
        0 => random_program(seed, 4 * ops),
        1 => {
            options.numerics = Numerics::Strict;
            odd::program(seed, ops, true)
        }
        _ => odd::program(seed, ops, false),
    };
    options.backend.take_if(|_| chip.family().name() != "gpu");
    if std::env::var_os("SHOW").is_some() {
        eprintln!("{}{chip:?}\n{options:?}", fusewright_lang::ir::print(&graph));
    }
    let schedule = match compile(&graph, &chip, &options) {
        Ok(schedule) => schedule,
        Err(CompileError::TooLarge(_)) => return Ok(()),
        // Only the changes to a chip may make it too small for one op.
        Err(_) => {
            compile(&graph, &Chip::builtin(chip.name()).unwrap(), &options).unwrap();
            return Ok(());
        }
    };
    check::estimates(&schedule);
    check::emission(&graph, &schedule, options.backend);
    let arguments = (kind == 0 || check::is_tiny(&graph)).then(|| random_arguments(&graph, seed));
    arguments.iter().for_each(|arguments| check::execution(&graph, &schedule, arguments));

    // Then what a user might do next with one of the kernels.
    let Ok(kernel) = choices.choose(schedule.kernels()) else { return Ok(()) };
    let unchanged = options.clone();
    match choices.int_in_range(0..=3)? {
        0 => drop(schedule.trace()),
        1 => assert!(Explainer::new(&schedule, &chip, &options).explain(kernel).is_some()),
        2 => options.retypes.push(choices.choose(&RETYPES)?.parse().unwrap()),
        _ => options.pins.extend(format!("{}:{}", kernel.name, choices.choose(&PINS)?).parse()),
    }
    if options != unchanged
        && let Ok(schedule) = compile(&graph, &chip, &options)
    {
        check::estimates(&schedule);
        let runnable = arguments.filter(|_| options.retypes.is_empty());
        runnable.iter().for_each(|arguments| check::execution(&graph, &schedule, arguments));
    }
    Ok(())
}

fn options(choices: &mut Unstructured) -> Result<Options> {
    let mut options = Options::default();
    options.fusion =
        *choices.choose(&[Fusion::Saturate, Fusion::None, Fusion::Greedy, Fusion::GreedyAll, Fusion::Exact])?;
    options.numerics = *choices.choose(&[Numerics::Relaxed, Numerics::Strict])?;
    options.objective = *choices.choose(&[Objective::Latency, Objective::Energy, Objective::Edp])?;
    options.layout = *choices.choose(&[LayoutMode::Auto, LayoutMode::Fixed])?;
    options.backend = *choices.choose(&[None, Some(Backend::Triton)])?;
    options.beam = *choices.choose(&[None, Some(1), Some(8)])?;
    options.node_limit = *choices.choose(&[None, None, Some(1), Some(40)])?;
    let rules = options.rules.list();
    for _ in 0..choices.int_in_range(0..=4)? {
        options.rules.disable(&choices.choose(&rules)?.name);
    }
    Ok(options)
}

/// A built-in chip with a few figures scaled. Memory on chip often shrinks, so that small programs need many tiles.
fn chip(choices: &mut Unstructured) -> Result<Chip> {
    static BUILTIN: LazyLock<Vec<Chip>> = LazyLock::new(|| Chip::builtin_names().flat_map(Chip::builtin).collect());
    let chip = choices.choose(&BUILTIN)?;
    let onchip = choices.choose(&[None, None, Some(1 << 9), Some(2 << 10), Some(64 << 10)])?;
    let mut overrides = onchip.iter().map(|bytes| ("onchip_bytes".to_owned(), bytes.to_string())).collect_vec();
    for _ in 0..choices.int_in_range(0..=3)? {
        let figure = choices.choose(chip.figures())?;
        let scaled = figure.value * 2_f64.powi(choices.int_in_range(-12..=12)?);
        let value = if figure.value.fract() == 0.0 { scaled.round() } else { scaled };
        overrides.push((figure.key.clone(), value.clamp(*figure.range.start(), *figure.range.end()).to_string()));
    }
    // Figures that contradict each other are refused.
    Ok(chip.with(overrides).unwrap_or_else(|_| chip.clone()))
}
