//! A toy framework that uses Fusewright as its backend.
//!
//! The framework has a graph of its own. It lowers that through a `Builder`, learns which of its nodes were fused, binds
//! its weights once, and runs. Try `cargo run --example toy_framework`.

use fusewright::graph::{DType, Tensor, TensorType};
use fusewright::{Argument, Backend, Builder, Error, Executable, Options, Value, load_chip};

/// The framework's own graph. An operand is the position of an earlier node, and the last node is the result.
enum Node {
    Input(Vec<usize>),
    Parameter(Tensor),
    Linear { x: usize, weight: usize },
    Gelu(usize),
    Softmax(usize),
}

/// All that the framework needs of a backend.
fn compile(nodes: &[Node], chip: &str) -> Result<Executable, Error> {
    let (mut builder, mut weights) = (Builder::new("toy"), Vec::new());
    let mut values: Vec<Value> = Vec::new();
    for (id, node) in nodes.iter().enumerate() {
        // Kernels and errors will carry this id.
        builder.at(id);
        values.push(match *node {
            Node::Input(ref shape) => builder.input(&format!("x{id}"), DType::F32, shape)?,
            Node::Parameter(ref tensor) => {
                weights.push(tensor.clone());
                builder.weight(&format!("w{id}"), DType::F32, &tensor.ty().shape)?
            }
            Node::Linear { x, weight } => builder.call("@", [values[x], values[weight]])?,
            Node::Gelu(x) => builder.call("gelu", [values[x]])?,
            Node::Softmax(x) => builder.call("softmax", [values[x].into(), Argument::keyword("axis", -1)])?,
        });
    }
    builder.finish(values.pop())?.compile(&load_chip(chip, &[])?, &Options::default())?.bind(&weights)
}

fn random(shape: &[usize], seed: u64) -> Tensor {
    Tensor::random(TensorType::new(DType::F32, shape), seed, 0.5)
}

fn classifier(hidden: usize) -> Vec<Node> {
    vec![
        Node::Input(vec![16, 32]),
        Node::Parameter(random(&[32, 64], 1)),
        Node::Linear { x: 0, weight: 1 },
        Node::Gelu(2),
        Node::Parameter(random(&[hidden, 10], 2)),
        Node::Linear { x: 3, weight: 4 },
        Node::Softmax(5),
    ]
}

fn main() -> Result<(), Error> {
    let executable = compile(&classifier(64), "tpu-v5e")?;
    let compiled = executable.compiled();
    for kernel in compiled.report().kernels {
        println!("{} holds the nodes {:?}, in an estimated {:.2e} s", kernel.name, kernel.sources, kernel.latency_s);
    }
    for buffer in compiled.schedule().buffers {
        println!("{} bytes for {}: {:?}", buffer.bytes, buffer.ty, buffer.content);
    }
    println!("{} lines of StableHLO", compiled.emit(Backend::StableHlo)?.text.lines().count());

    // One executable serves every thread.
    std::thread::scope(|scope| {
        for seed in 0..2 {
            let executable = &executable;
            scope.spawn(move || {
                let outputs = executable.run(&[random(&[16, 32], seed)]).expect("the input has its declared type");
                let total: f64 = outputs[0].to_f64().iter().sum();
                assert!((total - 16.0).abs() < 1e-4, "each row of a softmax sums to 1");
            });
        }
    });

    let Err(Error::Build { node, cause, .. }) = compile(&classifier(65), "tpu-v5e") else { panic!("64 is not 65") };
    println!("node {node} is at fault: {}", cause.message);
    assert_eq!(node, "5");
    Ok(())
}

#[test]
fn it_runs() -> Result<(), Error> {
    main()
}
