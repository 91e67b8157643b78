//! Chip files. One that is accepted prices a few kernels or refuses them, and can be written back after a fit.
#![no_main]

use std::sync::LazyLock;

use fusewright_fuzz::{check, text_target};
use fusewright_graph::Graph;
use fusewright_lang::dsl::{NoImports, lower};
use fusewright_passes::{Fusion, Options, compile};
use fusewright_targets::{Chip, Fit};

static PROGRAMS: LazyLock<[Graph; 5]> = LazyLock::new(|| {
    [
        "fn main(x: bf16[300, 4096]) { weight w: bf16[4096, 1000]; return relu(x @ w); }",
        "fn main(x: i8[1, 24, 57, 57]) { weight w: i8[40, 24, 3, 3]; return conv2d(x, w); }",
        "fn main(q: f16[4, 200, 64]) { return softmax(q @ transpose(q, [0, 2, 1])) @ q; }",
        "fn main(x: f32[70, 900], i: i32[9]) { return sum(exp(x[i]), axis=0), cumsum(x, 1); }",
        "fn main(x: f16[4096]) { return all_reduce(x, 16); }",
    ]
    .map(|text| lower("kernel.fw", text, &Default::default(), &mut NoImports).unwrap().graph)
});

text_target!(|text: &str| {
    let chip = match Chip::parse("input.toml", text, &[]) {
        Ok(chip) => chip,
        Err(error) => return check::refusal(error),
    };
    let mut options = Options::default();
    options.fusion = Fusion::GreedyAll;
    match compile(&PROGRAMS[text.len() % PROGRAMS.len()], &chip, &options) {
        Ok(schedule) => check::estimates(&schedule),
        Err(error) => check::refusal(error),
    }
    Chip::parse("fitted.toml", &chip.fitted_text(&Fit::default()), &[]).unwrap();
});
