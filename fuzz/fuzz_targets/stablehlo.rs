//! StableHLO text. Its first line may give options, as in `// --opaque %0`, where `%0` is the value to return.
#![no_main]

use fusewright_fuzz::{check, text_target};
use fusewright_lang::{Options, stablehlo};

text_target!(|text: &str| {
    let words = text.strip_prefix("//").and_then(|rest| rest.lines().next()).unwrap_or_default().split(' ');
    let mut options = Options::default();
    options.opaque = words.clone().any(|word| word == "--opaque");
    options.outputs = words.filter(|word| word.starts_with('%')).map(str::to_owned).collect();
    check::reading(stablehlo::lower("input.mlir", text, &options).map(|program| program.graph));
});
