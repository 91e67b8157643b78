//! Peak memory, in tensors of a million bytes.

use fusewright_lang::stablehlo;
use fusewright_passes::{Backend, Fusion, Options, compile};
use fusewright_targets::Chip;

use crate::{assert_runs_as_reported, lower, scheduled};

fn peak(statements: &str, fusion: Fusion) -> u64 {
    let graph =
        lower(&format!("fn main(x: f32[500, 500], at: i32) {{ {statements} }}"), &fusewright_lang::Options::default());
    scheduled(&graph, &Chip::builtin("h100").unwrap(), fusion).peak_memory_bytes() / 1_000_000
}

#[test]
fn a_buffer_is_freed_after_its_last_reader() {
    assert_eq!(peak("for i in 0..9 { x = x @ x; } return x;", Fusion::None), 3);
}

#[test]
fn an_element_wise_result_takes_over_an_operand_that_dies() {
    assert_eq!(peak("for i in 0..9 { x = tanh(x); } return x;", Fusion::None), 2);
    assert_eq!(peak("return barrier(exp(x)) + x @ x;", Fusion::Saturate), 2);
}

#[test]
fn no_result_overwrites_an_operand_that_is_needed_or_read_out_of_step() {
    for rest in [
        "return y, tanh(y);",
        "return y + transpose(y, [1, 0]);",
        "return y + transpose(barrier(y), [1, 0]);",
        "return y + y @ x;",
    ] {
        assert_eq!(peak(&format!("let y = barrier(exp(x)); {rest}"), Fusion::Saturate), 3, "{rest}");
    }
}

#[test]
fn a_reshape_or_a_barrier_takes_no_memory() {
    assert_eq!(peak("return barrier(reshape(exp(x), [250000]));", Fusion::None), 2);
}

#[test]
fn state_is_updated_in_place_and_an_input_is_copied_first() {
    assert_eq!(peak("state s: f32[500, 500]; s = update(s, x[:1], [at, 0]); return at;", Fusion::Saturate), 2);
    assert_eq!(peak("return update(x, x[:1] * 2, [at, 0]);", Fusion::Saturate), 2);
}

#[test]
fn element_wise_work_on_a_state_needs_no_second_copy() {
    let beside_x = |rest: &str, fusion| peak(&format!("state s: f32[500, 500]; {rest} return at;"), fusion) - 1;
    assert_eq!(beside_x("s = exp(tanh(s) + x);", Fusion::None), 1);
    assert_eq!(beside_x("state m: f32[500, 500]; m = m * 0.9 + x; s -= m;", Fusion::Saturate), 2);
    for rest in ["s = s @ x;", "s = s.T;", "s = barrier(tanh(s)) * s;"] {
        assert_eq!(beside_x(rest, Fusion::Saturate), 2, "{rest}");
    }
}

#[test]
fn a_loop_on_a_donated_argument_needs_a_second_copy_only_if_its_body_does() {
    let peaks = |next: &str| {
        let source = format!(
            "func.func @main(%x: ARRAY {{tf.aliasing_output = 0 : i32}}) -> ARRAY {{
              %y = stablehlo.tanh %x : ARRAY
              %start = stablehlo.constant dense<-4> : tensor<i32>
              %r:2 = stablehlo.while(%i = %start, %a = %y) : tensor<i32>, ARRAY
              cond {{
                %end = stablehlo.constant dense<0> : tensor<i32>
                %go = stablehlo.compare LT, %i, %end, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
                stablehlo.return %go : tensor<i1>
              }} do {{
                %one = stablehlo.constant dense<1> : tensor<i32>
                %j = stablehlo.add %i, %one : tensor<i32>
                %b = stablehlo.{next} : (ARRAY) -> ARRAY
                stablehlo.return %j, %b : tensor<i32>, ARRAY
              }}
              %z = stablehlo.negate %r#1 : ARRAY
              return %z : ARRAY
            }}"
        );
        let source = source.replace("ARRAY", "tensor<500x500xf32>");
        let graph = stablehlo::lower("test.mlir", &source, &Default::default()).unwrap().graph;
        [("h100", Options::default()), ("xeon-8480", Options::default().for_backend(Backend::C))].map(
            |(name, options)| {
                let compilation = compile(&graph, &Chip::builtin(name).unwrap(), &options).unwrap();
                compilation.module().verify().unwrap();
                compilation.peak_memory_bytes() / 1_000_000
            },
        )
    };
    assert_eq!(["sine %a", "transpose %a, dims = [1, 0]"].map(peaks), [[1, 1], [2, 2]]);
}

#[test]
fn weights_that_are_combined_at_load_count_once() {
    assert_eq!(peak("weight a: f32[500, 500]; weight b: f32[500, 500]; return x * (a + b);", Fusion::Saturate), 3);
}

#[test]
fn a_chip_that_pads_its_tensors_needs_room_for_the_padding() {
    let graph = lower("fn main(x: f32[8000, 3]) { return x * 2; }", &Default::default());
    let outcome = |name| {
        let schedule = scheduled(&graph, &Chip::builtin(name).unwrap(), Fusion::Saturate);
        (schedule.peak_memory_bytes(), schedule.warnings().iter().any(|warning| warning.contains("42 times its size")))
    };
    assert_eq!([outcome("h100"), outcome("tpu-v5e")], [(2 * 4 * 8000 * 3, false), (2 * 4 * 8000 * 128, true)]);
}

/// With a cell for each element of padding, each of these tensors would take 4 TiB.
#[test]
fn running_holds_no_padding() {
    let graph = lower("fn main(x: f32[128, 2, 2]) { return -x; }", &Default::default());
    let vast = [("onchip_bytes", "1e12"), ("vmem.sublanes", "65536"), ("vmem.lanes", "65536")];
    let chip = Chip::builtin("tpu-v5p").unwrap().with(vast.map(|(key, value)| (key.into(), value.into()))).unwrap();
    assert_runs_as_reported(&graph, &scheduled(&graph, &chip, Fusion::Saturate), "vast tiles");
}
