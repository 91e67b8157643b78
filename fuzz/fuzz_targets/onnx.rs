//! ONNX files. One that is refused is read again with unknown ops as opaque ones.
#![no_main]

use fusewright_fuzz::{check, messages, target};
use fusewright_lang::{Options, onnx};

target!(messages::mutate, |content: &[u8]| {
    let mut options = Options::default();
    let outcome = onnx::lower("input.onnx", content.to_vec(), &options).or_else(|error| {
        check::refusal(error);
        options.opaque = true;
        onnx::lower("input.onnx", content.to_vec(), &options)
    });
    check::reading(outcome.map(|program| program.graph));
});
