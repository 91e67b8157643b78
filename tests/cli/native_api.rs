//! Native code through the library: tensors, borrowed buffers, state and threads.

use std::thread;

use fusewright::error::NativeError;
use fusewright::graph::testing::assert_close;
use fusewright::graph::{DType, Tensor, TensorType};
use fusewright::native::{Input, Slice, SliceMut};
use fusewright::tensors::Arguments;
use fusewright::{Compiled, Error, Executable, Fault, LoadOptions, Model, Options, load_chip};
use fusewright_lang::onnx::testing;

fn compile(name: &str, content: impl AsRef<[u8]>) -> Compiled {
    let model = Model::parse(name, content, &LoadOptions::default()).unwrap();
    model.compile(&load_chip("host", &[]).unwrap(), &Options::default()).unwrap()
}

/// Adds `x` to its state where `keep` holds, and gives twice the total, then the total.
fn accumulator() -> Executable {
    let text =
        "fn main(x: f32[2], keep: bool[2]) { state sum: f32[2]; sum = sum + where(keep, x, 0); return 2 * sum; }";
    compile("sum.fw", text).bind(&[]).unwrap()
}

fn bools(bytes: &[u8]) -> Input<'_> {
    Input::Read(Slice { dtype: DType::Bool, bytes })
}

#[track_caller]
fn cause(outcome: Result<(), Error>) -> NativeError {
    match outcome {
        Err(Error::File { fault, .. }) => match *fault {
            Fault::Native(cause) => cause,
            other => panic!("{other}"),
        },
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_whole_run_gives_the_interpreters_values() {
    let compiled = compile(
        "m.fw",
        "fn main(x: f32[5, 70]) { weight w: f32[70, 33]; state s: f32[5, 33]; s += x @ w; return relu(s); }",
    );
    let mut arguments = Arguments::default();
    arguments.seed = Some(1);
    let arguments = arguments.bind(compiled.model()).unwrap().tensors;
    assert!(compiled.is_native());
    assert_close(&compiled.run(&arguments).unwrap().0, &compiled.model().run(&arguments).unwrap(), "native code");
}

#[test]
fn stored_weights_outlive_their_model() {
    let file = testing::encode("input x f32[2]\ninit w f32[2]:3,4\ny = Mul x,w\noutput y");
    let executable = compile("m.onnx", file).bind_stored().unwrap();
    let x = Tensor::from_f64(TensorType::new(DType::F32, &[2]), [2.0, -1.0]);
    assert_eq!(executable.run(&[x]).unwrap()[0].to_f64(), [6.0, -4.0]);
}

#[test]
fn state_is_updated_in_place_only_when_asked() {
    let (executable, x, mut sum) = (accumulator(), [1.0_f32, 2.0], [10.0_f32, 20.0]);
    let (mut twice, mut next) = ([0.0_f32; 2], [0.0_f32; 2]);
    let outputs = &mut [SliceMut::of(&mut twice), SliceMut::of(&mut next)];
    executable.call(&mut [Input::read(&x), bools(&[1, 0]), Input::read(&sum)], outputs).unwrap();
    assert_eq!([sum, next, twice], [[10.0, 20.0], [11.0, 20.0], [22.0, 40.0]]);
    for _ in 0..2 {
        let inputs = &mut [Input::read(&x), bools(&[1, 1]), Input::update(&mut sum)];
        executable.call(inputs, &mut [SliceMut::of(&mut twice)]).unwrap();
    }
    assert_eq!([sum, twice], [[12.0, 24.0], [24.0, 48.0]]);
}

#[test]
fn no_wrong_buffer_reaches_the_code() {
    let (executable, pair) = (accumulator(), [0.0_f32; 2]);
    let call = |x: Input<'_>, keep: &[u8], results: &mut [f32]| {
        let mut sum = pair;
        // The buffers of one call share a lifetime.
        let x = match x {
            Input::Read(slice) => Input::Read(slice),
            Input::Update(SliceMut { dtype, bytes }) => Input::Update(SliceMut { dtype, bytes }),
        };
        cause(executable.call(&mut [x, bools(keep), Input::update(&mut sum)], &mut [SliceMut::of(results)]))
    };
    let misaligned = Slice { dtype: DType::F32, bytes: &Slice::of(&[0.0_f32; 3]).bytes[1..9] };
    assert!(matches!(call(Input::read(&[0.0_f32]), &[0, 0], &mut [0.0; 2]), NativeError::Buffer { .. }));
    assert!(matches!(call(Input::read(&[0_i32; 2]), &[0, 0], &mut [0.0; 2]), NativeError::Buffer { .. }));
    assert!(matches!(call(Input::read(&pair), &[0, 0], &mut [0.0; 3]), NativeError::Buffer { .. }));
    assert!(matches!(call(Input::Read(misaligned), &[0, 0], &mut [0.0; 2]), NativeError::Misaligned { .. }));
    assert!(matches!(call(Input::read(&pair), &[0, 2], &mut [0.0; 2]), NativeError::NotBool { .. }));
    assert!(matches!(call(Input::update(&mut [0.0_f32; 2]), &[0, 0], &mut [0.0; 2]), NativeError::NotState { .. }));
    assert!(matches!(cause(executable.call(&mut [], &mut [])), NativeError::Count { what: "inputs", .. }));
    let inputs = &mut [Input::read(&pair), bools(&[0, 0]), Input::read(&pair)];
    assert!(matches!(cause(executable.call(inputs, &mut [])), NativeError::Count { what: "outputs", .. }));

    let wrong = [[1, 2], [1, 2], [1, 2]].map(|shape| Tensor::random(TensorType::new(DType::F32, &shape), 0, 1.0));
    assert!(executable.run(&wrong).unwrap_err().to_string().contains("`x` must be f32[2], not f32[1, 2]"));
}

#[test]
fn threads_share_a_model_and_results_outlive_later_calls() {
    const ELEMENTS: usize = 1 << 18;
    let executable = compile("m.fw", format!("fn main(x: f32[{ELEMENTS}]) {{ return x * x; }}")).bind(&[]).unwrap();
    let filled = |value: f64| Tensor::from_f64(TensorType::new(DType::F32, &[ELEMENTS]), vec![value; ELEMENTS]);
    thread::scope(|scope| {
        for number in [2.0, 3.0, 4.0, 5.0] {
            let executable = &executable;
            scope.spawn(move || {
                let (first, other) = (executable.run(&[filled(number)]).unwrap(), [filled(10.0 * number)]);
                let expected = [filled(100.0 * number * number)];
                assert!((0..20).all(|_| executable.run(&other).unwrap() == expected));
                assert!(first == [filled(number * number)]);
            });
        }
    });
}
