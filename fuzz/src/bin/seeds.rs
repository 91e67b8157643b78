//! Fills `corpus/` with small first inputs, cut from the project's tests and examples. Run it in `fuzz/`.

use std::fs;
use std::path::Path;

use fusewright_graph::testing::random_program;
use fusewright_lang::{dsl, ir, onnx};
use fusewright_passes::{Options, compile};
use fusewright_targets::Chip;
use itertools::Itertools;
// It has what instrumented code calls.
use libfuzzer_sys as _;

fn main() {
    let programs = [texts("", "fw"), paragraphs("lang/tests/dsl/errors", "fw"), dsl_rows()].concat();
    let lowered = programs.iter().flat_map(|text| dsl::lower("a", text, &Default::default(), &mut dsl::NoImports));
    let random = (0..100).map(|seed| random_program(seed, 6)).collect_vec();
    let graphs = lowered.map(|program| program.graph).chain(random.clone());
    let printed =
        graphs.map(|graph| ir::print(&graph).lines().map(|line| line.split("  @").next().unwrap()).join("\n"));
    write("ir", printed.chain(texts("", "fwir")).chain(paragraphs("lang/tests/ir", "txt")));
    write("dsl", programs);

    let chip = Chip::builtin("h100").unwrap();
    let schedules = random.iter().flat_map(|graph| compile(graph, &chip, &Options::default()));
    let emitted =
        schedules.flat_map(|schedule| fusewright_emit::stablehlo(schedule.module())).map(|it| it.text).collect();
    write("stablehlo", [texts("", "mlir"), stablehlo_errors(), stablehlo_values(), emitted].concat());

    write("onnx", onnx_models().iter().map(|text| onnx::testing::encode(text)));

    let rules = [texts("", "rules"), paragraphs("tests/cli/rules", "txt")].concat();
    write(
        "rules",
        rules
            .iter()
            .map(|text| text.lines().filter(|it| !it.starts_with(['/']) && !it.starts_with("fn main")).join("\n")),
    );

    write("chip", Chip::builtin_names().flat_map(chip_files));
    write("compiler", (0..200).map(|seed| random_bytes(seed, 48)));
}

fn write(target: &str, inputs: impl IntoIterator<Item = impl AsRef<[u8]>>) {
    let folder = Path::new("corpus").join(target);
    fs::create_dir_all(&folder).unwrap();
    let most = if target == "chip" { 16_000 } else { 4000 };
    for (number, input) in inputs.into_iter().filter(|input| input.as_ref().len() <= most).enumerate() {
        fs::write(folder.join(format!("seed-{number}")), input).unwrap();
    }
}

/// The files of one extension under a folder of the repository.
fn texts(folder: impl AsRef<Path>, extension: &str) -> Vec<String> {
    let folder = folder.as_ref();
    let entries = fs::read_dir(Path::new("..").join(folder)).unwrap().map(|entry| entry.unwrap());
    let of_entry = |entry: fs::DirEntry| match (entry.path(), entry.file_name()) {
        (_, name) if name == "target" || name == "fuzz" || name == ".git" => Vec::new(),
        (_, name) if entry.file_type().unwrap().is_dir() => texts(folder.join(name), extension),
        (path, _) if path.extension().is_some_and(|it| it == extension) => {
            fs::read_to_string(path).into_iter().collect()
        }
        _ => Vec::new(),
    };
    entries.sorted_by_key(fs::DirEntry::file_name).flat_map(of_entry).collect()
}

fn paragraphs(folder: &str, extension: &str) -> Vec<String> {
    texts(folder, extension).iter().flat_map(|text| text.split("\n\n")).map(str::to_owned).collect()
}

/// A program for each row of a table of values. Barriers keep its operands from being folded.
fn dsl_rows() -> Vec<String> {
    let rows = |text: &String| {
        let (head, table) = text.rsplit_once("    return [\n")?;
        let head = head.lines().filter(|line| !line.starts_with("//")).map(|line| match line.split_once(" = ") {
            Some((name, value)) if value.contains(" as ") => {
                format!("{name} = barrier({});", value.trim_end_matches(';'))
            }
            _ => line.to_owned(),
        });
        let head = head.collect_vec().join("\n");
        let rows = table.trim_end().trim_end_matches(['}', '\n', ';']).trim_end_matches(']').split(",\n        [");
        let program = |row: &str| {
            format!("{head}\nreturn [{};\n}}", row.trim_start_matches("        [").trim_end_matches([',', '\n', ' ']))
        };
        Some(rows.map(program).collect_vec())
    };
    texts("lang/tests/dsl/values", "fw").iter().filter_map(rows).concat()
}

fn stablehlo_errors() -> Vec<String> {
    let head = "func.func @main(%x: tensor<2x3xf32>, %s: tensor<f32>, %i: tensor<2xi32>) {";
    let complete =
        |text: String| if text.starts_with('%') { format!("// %0\n{head}\n{text}\nreturn\n}}") } else { text };
    paragraphs("lang/tests/stablehlo/errors", "mlir").into_iter().map(complete).collect()
}

/// A program for each value that is tested, with only the statements that it needs.
fn stablehlo_values() -> Vec<String> {
    let mut programs = Vec::new();
    for text in texts("lang/tests/stablehlo/values", "mlir") {
        let code = text.lines().map(|line| line.split("//").next().unwrap().trim_end()).join("\n");
        let Some((main, others)) = code.split_once("\n  return\n}") else { continue };
        let statements = main.split("\n  %").collect_vec();
        let name = |statement: &str| format!("%{}", statement.split([' ', ':', ',']).next().unwrap());
        for last in 1..statements.len() {
            let mut body = format!("%{}", statements[last]);
            for statement in statements[1..last].iter().rev() {
                if body.split([' ', ',', '(', ')', '#', '[', '\n']).contains(&*name(statement)) {
                    body = format!("%{statement}\n{body}");
                }
            }
            let (head, others) = (statements[0].trim(), if body.contains('@') { others } else { "" });
            programs.push(format!("// {}\n{head}\n{body}\nreturn\n}}{others}", name(statements[last])));
        }
    }
    programs
}

/// Each model of the tests, and each again with one output alone.
fn onnx_models() -> Vec<String> {
    let with_parts = |text: &String| {
        let outputs =
            text.lines().take_while(|line| !line.starts_with("graph ")).filter(|it| it.starts_with("output "));
        let part = |output: &str| {
            let mut lines = vec![output];
            for line in text.lines().rev().filter(|line| !line.starts_with("output ")) {
                let is_read = |name| lines.iter().any(|later| later.split([' ', ',']).contains(&name));
                let names = line.trim_start_matches("input ").trim_start_matches("init ").split(' ').next().unwrap();
                if names == "opset" || names.split(',').any(is_read) {
                    lines.push(line);
                }
            }
            lines.iter().rev().join("\n")
        };
        let is_flat = !text.contains("graph ") && !text.contains("function ");
        outputs.filter(|_| is_flat).map(part).chain([text.clone()]).collect_vec()
    };
    paragraphs("lang/tests/onnx", "txt").iter().flat_map(with_parts).collect()
}

/// A chip's own file, and one that gives the same figures as plain numbers, where more mutations land on a figure.
fn chip_files(name: &str) -> [String; 2] {
    let chip = Chip::builtin(name).unwrap();
    let figures = chip.figures().iter().map(|figure| format!("{} = {:?}", figure.key, figure.value)).join("\n");
    [chip.text().to_owned(), format!("format = 1\nname = 'a'\ndescription = 'a'\nbase = '{name}'\n{figures}")]
}

fn random_bytes(seed: u64, length: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..length).map(|_| rng.u8(..)).collect()
}
