//! Models that are built call by call.

use fusewright::graph::{DType, Tensor, TensorType};
use fusewright::{Argument, Builder, Error, LoadOptions, Model, Value};

fn vector(values: &[f64]) -> Tensor {
    Tensor::from_f64(TensorType::new(DType::F32, &[values.len()]), values.iter().copied())
}

#[test]
fn calls_build_what_the_language_does() -> Result<(), Error> {
    let mut builder = Builder::new("built");
    let x = builder.input("x", DType::F16, &[2, 6])?;
    let halves = builder.call_all("split", [x.into(), 2.into(), Argument::keyword("dim", 1)])?;
    let joined = builder.call("concatenate", [halves])?;
    let wide = builder.call("as", [Argument::from(joined), DType::F32.into()])?;
    let total = builder.call("sum", [wide.into(), [0].into(), Argument::keyword("keepdims", true)])?;
    let negated = builder.call("-", [total])?;
    let y = builder.call("clip", [Argument::from(negated), None::<f64>.into(), 0.5.into()])?;
    assert_eq!(*builder.type_of(y)?, TensorType::new(DType::F32, &[1, 3]));

    let text = "fn main(x: f16[2, 6]) { return clip(-sum(cat(split(x, 2, 1)) as f32, [0], true), None, 0.5); }";
    assert_eq!(builder.finish([y])?.graph(), Model::parse("written.fw", text, &LoadOptions::default())?.graph());
    Ok(())
}

#[test]
fn state_constants_and_own_functions_run() -> Result<(), Error> {
    let mut builder = Builder::new("counter");
    builder.define("first.fw", "fn twice(x) { return x + x; }")?;
    builder.define("second.fw", "fn relu(x, by=1) { return twice(x) + by; }")?;
    let total = builder.state("total", DType::F32, &[2])?;
    let step = builder.constant(vector(&[1.0, -2.0]))?;
    let next = builder.call("relu", [total.into(), Argument::keyword("by", step)])?;
    builder.assign(total, next)?;
    let model = builder.finish([step])?;
    assert_eq!(model.graph().outputs()[1].replaces, Some(0));
    assert_eq!(model.run(&[vector(&[3.0, -4.0])])?, [vector(&[1.0, -2.0]), vector(&[7.0, -10.0])]);
    Ok(())
}

#[test]
fn a_refused_step_names_its_node_and_leaves_nothing() -> Result<(), Error> {
    let mut builder = Builder::new("model");
    builder.define("late.fw", "fn late(x) { let y = x @ x.T * 1e9; return y + x; }")?;
    let x = builder.input("x", DType::F16, &[2, 3])?;
    let Err(Error::Build { node, cause, .. }) = builder.at(17).call("late", [x]) else { panic!("the shapes differ") };
    assert_eq!((&*node, cause.file.as_deref()), ("17", Some("model, at 17")));

    let y = builder.call("exp", [x])?;
    let model = builder.finish([y])?;
    assert_eq!((model.graph().len(), model.warnings()), (2, &[][..]));
    Ok(())
}

#[test]
fn misuse_is_explained() -> Result<(), Error> {
    let mut builder = Builder::new("model");
    let x = builder.at("node").input("x", DType::F32, &[4])?;
    let cache = builder.state("cache", DType::F32, &[2])?;
    let foreign = Builder::new("other").input("x", DType::F32, &[4])?;
    let errors = [
        builder.call("sofmax", [x]).err(),
        builder.call("_wide", [x]).err(),
        builder.call("+", [x]).err(),
        builder.call("-", [Argument::keyword("x", x)]).err(),
        builder.call("shape", [x]).err(),
        builder.call("split", [Argument::from(x), 2.into()]).err(),
        builder.call("stack", [[x, foreign]]).err(),
        builder.call("reshape", [Argument::from(x), usize::MAX.into()]).err(),
        builder.type_of(foreign).err(),
        builder.weight("x", DType::F32, &[4]).err(),
        builder.input("huge", DType::F32, &[usize::MAX, 2]).err(),
        builder.assign(x, x).err(),
        builder.assign(cache, x).err(),
        builder.define("own.fw", "fn f(x);").err(),
        builder.define("own.fw", "dim n = 4;").err(),
        builder.define("own.fw", "fn f(x) { if true { weight w: f32[4]; } return x; }").err(),
        builder.finish([foreign]).err(),
        Builder::new("empty").finish(Vec::<Value>::new()).err(),
    ];
    insta::assert_snapshot!(errors.map(|error| error.expect("it is refused").to_string()).join("\n\n"));
    Ok(())
}
