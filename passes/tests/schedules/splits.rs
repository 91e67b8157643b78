//! A long fold is split whatever axes it runs over.

use fusewright_passes::{Backend, Compilation, Options, compile};
use fusewright_targets::Chip;

use crate::{assert_runs_as_reported, lower};

fn compiled(source: &str, options: &Options) -> Compilation {
    compile(&lower(source, &Default::default()), &Chip::builtin("a100").unwrap(), options).unwrap()
}

/// The launches that are no change of layout.
fn launches(compilation: &Compilation) -> usize {
    compilation.kernels().iter().filter(|kernel| !kernel.name.starts_with("relayout")).count()
}

#[test]
fn a_filters_gradient_is_split_and_a_forward_convolution_is_not() {
    let forward = "fn main(x: f16[16, 64, 48, 48], w: f16[64, 64, 3, 3]) { return conv2d(x, w, padding=1); }";
    let gradient = "fn main(x: f16[16, 64, 48, 48], g: f16[16, 64, 48, 48]) {
        return conv2d(swapaxes(x, 0, 1), swapaxes(g, 0, 1), padding=1);
    }";
    for options in [Options::default(), Options::default().for_backend(Backend::Triton)] {
        let [forward, gradient] = [forward, gradient].map(|source| compiled(source, &options));
        assert_eq!([launches(&forward), launches(&gradient)], [1, 2]);
        assert!(gradient.latency() < forward.latency() * 3.0);
    }
    let small = "fn main(x: f16[1, 256, 7, 7], w: f16[64, 256, 3, 3]) { return conv2d(x, w, padding=1); }";
    assert_eq!(launches(&compiled(small, &Options::default())), 1);
}

#[test]
fn a_fold_over_several_short_axes_costs_what_one_long_axis_does() {
    let latency =
        |shape| compiled(&format!("fn main(x: f32[{shape}]) {{ return sum(x * x); }}"), &Options::default()).latency();
    assert!(latency("50, 50, 50, 50") < latency("6250000") * 1.5);
}

#[test]
fn a_pinned_number_of_parts_may_exceed_every_axis() {
    let source = "fn main(x: f32[2, 3, 6, 5], g: f32[4, 3, 6, 5]) { return conv2d(x, g, padding=1); }";
    let mut options = Options::default();
    options.pins.push("conv*:split=12".parse().unwrap());
    let compilation = compiled(source, &options);
    assert_eq!(launches(&compilation), 2);
    assert_runs_as_reported(&lower(source, &Default::default()), &compilation, source);
}
