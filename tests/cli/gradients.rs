//! `grad` in the language and `--grad` on a file. The rules themselves are held to finite differences in `ir/graph`.

use fusewright::graph::testing::{assert_close, random_arguments};
use fusewright::graph::{Op, Reducer, Tensor};
use fusewright::{LoadOptions, Model, Options, load_chip};
use itertools::Itertools;

use crate::Sandbox;

fn model(text: &str) -> Model {
    Model::parse("a.fw", text, &LoadOptions::default()).unwrap_or_else(|error| panic!("{error}"))
}

/// The outputs of a body, in which `x` has these elements.
fn outputs(body: &str, x: &[f64]) -> Vec<Vec<f64>> {
    let model = model(&format!("fn main(x: f32[{}]) {{ {body} }}", x.len()));
    let x = Tensor::from_f64(model.graph()[model.graph().parameters()[0].id].ty.clone(), x.iter().copied());
    model.run(&[x]).unwrap().iter().map(Tensor::to_f64).collect()
}

#[test]
fn a_gradient_may_be_for_any_earlier_tensor_and_of_any_order() {
    let body = "let y = x * x; let unused = exp(x); let loss = sum(y * x);
        let by_x, by_y, none = grad(loss, [x, y, unused]);
        return by_x, by_y, none, grad(sum(by_x), x);";
    assert_eq!(outputs(body, &[1.0, 2.0]), [[3.0, 12.0], [1.0, 2.0], [0.0, 0.0], [6.0, 12.0]]);
}

#[test]
fn no_infinite_slope_reaches_a_loss_that_does_not_depend_on_it() {
    let cases: [(&str, &[f64], &[f64]); 6] = [
        ("silu(x)", &[-200.0, 0.0, 200.0], &[0.0, 0.5, 1.0]),
        ("softplus(x)", &[-200.0, 0.0, 200.0], &[0.0, 0.5, 1.0]),
        ("elu(x)", &[-200.0, 200.0], &[0.0, 1.0]),
        ("where(x > 0, sqrt(x), 0)", &[-1.0, 0.0, 4.0], &[0.0, 0.0, 0.25]),
        ("prod(x)", &[0.0, 2.0, 3.0], &[6.0, 0.0, 0.0]),
        ("max(x)", &[1.0, 3.0, 3.0], &[0.0, 0.5, 0.5]),
    ];
    for (value, x, expected) in cases {
        assert_eq!(outputs(&format!("return grad(sum({value}), x);"), x)[0], expected, "{value}");
    }
    let masked = "let q = x.reshape(2, 1); let mask = where(iota([2, 2], 0) == 0, 0.0, -inf) as f32;
        return grad(sum(scaled_dot_product_attention(q, q, q, mask)), x);";
    assert!(outputs(masked, &[0.5, 1.0])[0].iter().all(|slope| slope.is_finite()));
}

#[test]
fn the_maximum_of_a_softmax_is_not_differentiated() {
    let ties = |value: &str| {
        let graph = model(&format!("fn main(x: f32[4, 8], v: f32[8, 3]) {{ return {value}; }}")).grad().unwrap();
        let counts = |op: &Op| matches!(op, Op::Reduce { reducer: Reducer::Sum, .. });
        graph.graph().ids().any(|id| counts(&graph.graph()[id].op) && graph.graph()[id].ty.dtype.is_integer())
    };
    let two_maxima = "exp(x - max(x, 1, true)) @ v / sum(exp(x - max(x, 1, true)), 1, true)";
    assert!(!ties("softmax(x) @ v") && !ties("log_softmax(x, 0) @ v"));
    assert!(ties("exp(x - max(x, 1, true)) @ v") && ties(two_maxima));
}

/// Each device's `x` counts for every loss that it reaches.
#[test]
fn collectives_carry_cotangents_back() {
    let cases = [
        ("all_reduce(x, 2)", [3.0, 6.0, 3.0, 6.0]),
        ("all_reduce(x, 2, reduce=\"max\")", [0.0, 6.0, 3.0, 0.0]),
        ("all_gather(x, 2)[1:3]", [0.0, 3.0, 6.0, 0.0]),
        ("reduce_scatter(x, 2) * ones([2], f32)", [3.0, 6.0, 3.0, 6.0]),
        ("all_to_all(x, 2, 0, 0)", [1.0, 2.0, 2.0, 4.0]),
        ("collective_permute(x, 2, pairs=[[0, 1]])", [2.0, 4.0, 0.0, 0.0]),
    ];
    for (value, expected) in cases {
        let weights = "((device_index(2) + 1) * (iota(2) + 1)) as f32";
        let model = model(&format!("fn main(x: f32[2]) {{ return {value} * {weights}; }}")).grad().unwrap();
        let ty = fusewright::graph::TensorType::new(fusewright::graph::DType::F32, &[2, 2]);
        assert_eq!(model.run(&[Tensor::from_f64(ty, [1.0, 4.0, 2.0, 3.0])]).unwrap()[1].to_f64(), expected, "{value}");
    }
}

#[test]
fn a_backward_pass_compiles_to_the_interpreters_values() {
    let text = "fn main(image: f32[2, 4, 9, 9], labels: i32[2]) {
        weight filter: f32[6, 2, 3, 3]; weight gain: f32[6]; weight table: f32[8, 6];
        let x = max_pool2d(gelu(conv2d(image, filter, stride=2, padding=1, groups=2)), 2, 1).flatten(2).transpose(1, 2);
        x = layer_norm(x + table[labels][:, None], gain);
        return log_softmax(scaled_dot_product_attention(x, x, x, is_causal=true) @ table.T)[:, 0, 1];
    }";
    let model = model(text).grad().unwrap();
    let arguments = random_arguments(model.graph(), 0);
    for chip in ["h100", "tpu-v5e", "edge-npu"] {
        let compiled = model.compile(&load_chip(chip, &[]).unwrap(), &Options::default()).unwrap();
        assert_close(&compiled.run(&arguments).unwrap().0, &model.run(&arguments).unwrap(), chip);
    }
}

#[test]
fn the_option_is_recorded_and_what_has_no_gradient_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("a.fw", "fn main(x: f32[64, 64]) { weight w: f32[64, 64]; return x @ w; }");
    let [forward, backward] = ["", " --grad"].map(|option| sandbox.json(&format!("compile a.fw{option}")));
    assert_eq!([&forward["options"]["grad"], &backward["options"]["grad"]], [false, true]);
    assert_eq!(backward["macs"].as_u64(), forward["macs"].as_u64().map(|macs| 3 * macs));
    let refusals = [
        "return bitcast(sort(bitcast(x, i32) & -65536)[:2], f32);",
        "return argmax(x);",
        "return grad(x, x);",
        "return grad(sum(x), [x, x as i32]);",
        "return grad(sum(x), 2);",
    ];
    let refusal = |body: &str| {
        sandbox.write("b.fw", format!("fn main(x: f32[4]) {{ {body} }}"));
        sandbox.transcript("check b.fw --grad")
    };
    insta::assert_snapshot!(refusals.into_iter().map(refusal).join(""));
}
