//! Every message of the command line. Those about a program's text or a chip's fields are tested with their readers.

use crate::Sandbox;
use crate::fixtures::{bytes, floats, npy, npy_with, npz, safetensors};

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    let texts = [
        ("add.fw", "fn main(image: f16[2, 3], shift: i8) { return image + shift as f16; }"),
        ("bad.fw", "fn main(x: f32[4]) {\n    return sofmax(x);\n}"),
        ("lost.fw", r#"import "nowhere.fw";"#),
        ("cycle.fw", r#"import "./cycle.fw";"#),
        ("folder.fw/inside.fw", ""),
        ("notes.txt", ""),
        ("empty.fwir", "fwir 1 return"),
        ("empty.toml", ""),
        ("text.npz", "version https://git-lfs.github.com/spec/v1"),
        ("text.safetensors", "version https://git-lfs.github.com/spec/v1"),
    ];
    texts.iter().for_each(|(name, text)| sandbox.write(name, text));
    std::fs::File::create(sandbox.path("huge.fw")).unwrap().set_len((256 << 20) + 1).unwrap();

    let image = || floats("2, 3", &[1.0; 6]);
    let shift = |value: f64| npy("<f8", "", &bytes(&[value], f64::to_le_bytes));
    let archives = [
        ("good", vec![("image", image()), ("shift", shift(1.0))]),
        ("misspelt", vec![("imag", image()), ("shift", shift(1.0))]),
        ("flat", vec![("image", floats("6,", &[1.0; 6]))]),
        ("turned", vec![("image", floats("3, 2", &[1.0; 6]))]),
        ("vast", vec![("image", floats("4294967296, 4294967296", &[]))]),
        ("short", vec![("image", floats("2, 3", &[1.0; 5]))]),
        ("objects", vec![("image", npy("|O", "2, 3", &[]))]),
        ("headless", vec![("image", npy_with("'descr': '<f4'", &[]))]),
        ("wordy", vec![("image", npy_with(&" ".repeat(20_000), &[]))]),
        ("large", vec![("shift", npy("<i8", "", &bytes(&[300], i64::to_le_bytes)))]),
        ("fraction", vec![("shift", shift(0.5))]),
        ("careless", vec![("image", floats("2, 3", &[1e6; 6])), ("shift", shift(1.0)), ("label", shift(0.0))]),
    ];
    archives.iter().for_each(|(name, arrays)| sandbox.write(&format!("{name}.npz"), npz(arrays)));
    sandbox.write("complex.safetensors", safetensors("image", "C64", &[2, 3], &[0; 48]));
    sandbox.write("cut.safetensors", safetensors("image", "U8", &[2, 3], &[0; 6]).split_last().unwrap().1);
    sandbox
}

/// Each line of the file is a command.
#[test]
fn messages() {
    let sandbox = sandbox();
    let shown: String = include_str!("errors.txt").lines().map(|line| sandbox.transcript(line)).collect();
    let filters = vec![
        (r": [^:\n]+ \(os error 2\)", ": [no such file]"),
        (r"fusewright\.exe", "fusewright"),
        (r"need \d+ bytes", "need [some] bytes"),
    ];
    insta::with_settings!({ filters => filters }, { insta::assert_snapshot!(shown) });
}
