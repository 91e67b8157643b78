//! Running programs on tensors in files.

use std::fs;

use fusewright::graph::{DType, Tensor, TensorType};
use fusewright::tensors::TensorFile;

use crate::fixtures::{bytes, floats, npy, npy_with, npz, safetensors};
use crate::{FAMILIES, Sandbox};

impl Sandbox {
    fn output(&self, file: &str, shape: &[usize]) -> Tensor {
        TensorFile::open(self.path(file)).unwrap().read("out0", shape).unwrap()
    }

    /// What a parameter of this type and of shape `[2, 3]` makes of an entry.
    fn received(&self, dtype: &str, entry: Vec<u8>) -> Vec<f64> {
        self.write("same.fw", format!("fn main(x: {dtype}[2, 3]) {{ return x; }}"));
        self.write("in.npz", npz(&[("x", entry)]));
        self.stdout("run same.fw --inputs in.npz --output out.npz");
        self.output("out.npz", &[2, 3]).to_f64()
    }
}

#[test]
fn arrays_are_read_however_numpy_stores_them() {
    let sandbox = Sandbox::new();
    let columns = "'descr': '|u1', 'fortran_order': True, 'shape': (2, 3)";
    let reordered = r#"{"shape":(2,3,),"descr":"|i1","fortran_order":False}"#.as_bytes();
    let entries = [
        floats("2, 3", &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0]),
        npy(">f8", "2, 3", &bytes(&[0.0, 1.0, 2.0, 3.0, 4.0, 5.0], f64::to_be_bytes)),
        npy("<f2", "2, 3", &bytes(&[0, 0x3c00, 0x4000, 0x4200, 0x4400, 0x4500], u16::to_le_bytes)),
        npy(">i8", "2, 3", &bytes(&[0, 1, 2, 3, 4, 5], i64::to_be_bytes)),
        npy_with(columns, &[0, 3, 1, 4, 2, 5]),
        [b"\x93NUMPY\x02\x00", &(reordered.len() as u32).to_le_bytes()[..], reordered, &[0, 1, 2, 3, 4, 5]].concat(),
    ];
    for entry in entries {
        for dtype in ["bf16", "i32"] {
            assert_eq!(sandbox.received(dtype, entry.clone()), [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
        }
    }
}

#[test]
fn floats_are_rounded_to_the_declared_type() {
    let given = floats("2, 3", &[257.0, 259.0, -0.1, 0.0, 1.0, f32::INFINITY]);
    assert_eq!(Sandbox::new().received("bf16", given), [256.0, 260.0, -0.10009765625, 0.0, 1.0, f64::INFINITY]);
}

#[test]
fn inputs_and_weights_come_from_their_files() {
    let sandbox = Sandbox::new();
    sandbox.write("in.npz", npz(&[("arg0", floats("1, 2", &[1.0, 2.0])), ("bias", floats("2,", &[0.5, -9.0]))]));
    let one_two_three_zero = bytes(&[0x3f80, 0x4000, 0x4040, 0], u16::to_le_bytes);
    sandbox.write("w.safetensors", safetensors("w", "BF16", &[2, 2], &one_two_three_zero));
    for (file, dtype) in [("out.npz", DType::F32), ("out.safetensors", DType::BF16)] {
        let line = format!("run dense.fw --dim rows=1 --dim width=2 --inputs in.npz --weights w.safetensors -o {file}");
        assert_eq!(sandbox.stdout(&line), "out0  bf16[1, 2]  7.5, 0.0\n");
        assert_eq!(sandbox.output(file, &[1, 2]), Tensor::from_f64(TensorType::new(dtype, &[1, 2]), [7.5, 0.0]));
    }
}

#[test]
fn a_seed_fixes_the_output_and_fills_only_what_is_missing() {
    let sandbox = Sandbox::new();
    let written = |seed| {
        sandbox.stdout(&format!("run dense.fw --dim rows=2 --dim width=8 --random {seed} -o out.npz"));
        fs::read(sandbox.path("out.npz")).unwrap()
    };
    assert!(written(1) == written(1) && written(1) != written(2));

    sandbox.write("pair.fw", "fn main(a: f32[1], b: f32[1]) { return a, b; }");
    sandbox.write("in.npz", npz(&[("a", floats("1,", &[42.0]))]));
    assert!(sandbox.stdout("run pair.fw --inputs in.npz --random 1").starts_with("out0  f32[1]  42.0\n"));
}

#[test]
fn a_schedule_gives_the_written_values_and_moves_the_reported_bytes() {
    let sandbox = Sandbox::new();
    let program = "dense.fw --dim rows=300 --dim width=200";
    sandbox.stdout(&format!("run {program} --random 7 -o written.npz"));
    let expected = sandbox.output("written.npz", &[300, 200]).to_f64();
    for (target, capacity) in FAMILIES.into_iter().zip([65536, 524_288, 65536]) {
        let options = format!("{program} -t {target} --set onchip_bytes={capacity}");
        let counted = sandbox.json(&format!("run {options} --random 7 -o tiled.npz"));
        let report = sandbox.json(&format!("compile {options}"));
        assert!(["kernel_count", "tile_bytes"].iter().all(|&key| counted[key] == report[key]), "{target}: {counted}");
        assert!(counted["tiles"].as_u64() > counted["kernel_count"].as_u64(), "{target}: {counted}");
        let found = sandbox.output("tiled.npz", &[300, 200]).to_f64();
        assert!(found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 0.05), "{target}");
    }
}

#[test]
fn a_failed_run_leaves_the_directory_as_it_was() {
    let sandbox = Sandbox::new();
    sandbox.write("out.npz", "precious");
    let files = || fs::read_dir(sandbox.path("")).unwrap().count();
    let before = files();
    assert_eq!(sandbox.run("run dense.fw -o out.npz").status, 1);
    assert_eq!((files(), fs::read(sandbox.path("out.npz")).unwrap()), (before, b"precious".to_vec()));
}

#[test]
fn no_damage_to_a_file_causes_a_panic() {
    let sandbox = Sandbox::new();
    let read = |name: &str, content: &[u8]| {
        sandbox.write(name, content);
        TensorFile::open(sandbox.path(name)).and_then(|mut file| file.read("x", &[2])).map(|tensor| tensor.to_f64())
    };
    let entry = npy("|u1", "2,", &[7, 8]);
    let as_is: fn(Vec<u8>) -> Vec<u8> = |content| content;
    let files = [
        ("x.npz", npz(&[("x", entry.clone())]), as_is),
        ("x.npz", entry, |entry| npz(&[("x", entry)])),
        ("x.safetensors", safetensors("x", "U8", &[2], &[7, 8]), as_is),
    ];
    for (name, content, pack) in files {
        assert_eq!(read(name, &pack(content.clone())).unwrap(), [7.0, 8.0]);
        for position in 0..content.len() {
            assert!(read(name, &pack(content[..position].to_vec())).is_err(), "{name} cut at {position}");
            let mut damaged = content.clone();
            damaged[position] ^= 0xff;
            assert!(read(name, &pack(damaged)).map_or(true, |values| values.len() == 2));
        }
    }
}
