//! Where `run` finds an ONNX model's weights.

use fusewright_lang::onnx::testing;

use crate::Sandbox;
use crate::fixtures::{bytes, floats, npz};

/// A model in a folder of its own that returns an inline weight, then one at this location.
fn with_data_at(location: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let text = format!("init a f32[2]:1,2\ninit b f32[2]:external:{location}:4\noutput a\noutput b");
    sandbox.write("model/m.onnx", testing::encode(&text));
    sandbox
}

fn data() -> Vec<u8> {
    bytes(&[0.0, 3.0, 4.0, 0.0], f32::to_le_bytes)
}

#[test]
fn weights_come_from_a_given_file_then_the_model_then_the_seed() {
    let sandbox = with_data_at("data/b.bin");
    sandbox.write("w.npz", npz(&[("a", floats("2,", &[5.0, 6.0])), ("b", floats("2,", &[7.0, 8.0]))]));
    let mut transcript = ["", " --random 1", " --weights w.npz"]
        .map(|rest| sandbox.transcript(&format!("run model/m.onnx{rest}")))
        .concat();
    sandbox.write("model/data/b.bin", &data()[..8]);
    transcript += &sandbox.transcript("run model/m.onnx");
    sandbox.write("model/data/b.bin", data());
    transcript += &sandbox.transcript("run model/m.onnx --random 1");
    insta::assert_snapshot!(transcript.replace('\\', "/"));
}

#[test]
fn external_data_stays_inside_the_folder() {
    let elsewhere = Sandbox::new();
    elsewhere.write("b.bin", data());
    for location in [
        "../b.bin",
        "data/../../b.bin",
        "/b.bin",
        #[cfg(unix)]
        "link/b.bin",
    ] {
        let sandbox = with_data_at(location);
        sandbox.write("b.bin", data());
        #[cfg(unix)]
        std::os::unix::fs::symlink(elsewhere.path(""), sandbox.path("model/link")).unwrap();
        let outcome = sandbox.run("run model/m.onnx --random 1");
        assert!(outcome.status == 1 && outcome.stderr.contains("is outside its folder"), "{}", outcome.stderr);
        sandbox.stdout("compile model/m.onnx");
    }
}

#[test]
fn an_output_does_not_overwrite_external_data() {
    let sandbox = with_data_at("b.safetensors");
    sandbox.write("model/b.safetensors", data());
    assert_eq!(sandbox.run("run model/m.onnx -o model/b.safetensors").status, 1);
    assert_eq!(std::fs::read(sandbox.path("model/b.safetensors")).unwrap(), data());
}
