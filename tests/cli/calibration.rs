//! `calibrate` on tables that a chip with other constants made, and the trust that reports then show.

use std::fs;

use fusewright::target::Fit;
use fusewright::{Chip, Model, Options};
use itertools::{Itertools, iproduct};
use serde_json::Value;

use crate::{FAMILIES, Sandbox, items, number};

const CALIBRATE: &str = "calibrate t.csv -t base.toml -o new.toml";
const SLOWER: &str = "--set dram.efficiency=0.75";

/// Holds `base.toml`: a built-in chip at its defaults, and so datasheet-only.
fn sandbox(chip: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("base.toml", Chip::builtin(chip).unwrap().fitted_text(&Fit::default()));
    sandbox
}

/// Twenty products, from those that launching bounds to those that memory or arithmetic does.
fn products() -> Vec<String> {
    let shapes = iproduct!([1, 16, 256, 2048], [64, 512, 2048, 4096, 8192]);
    shapes.map(|(m, side)| format!("matmul,f16,m={m} n={side} k={side}")).collect()
}

/// What `base.toml` takes for each row under some overrides, in microseconds.
fn timings(sandbox: &Sandbox, rows: &[String], overrides: &str) -> Vec<f64> {
    write_table(sandbox, rows.iter().map(|row| format!("{row},1")));
    let validation = sandbox.json(&format!("validate t.csv -t base.toml {overrides}"));
    let estimates = items(&validation["groups"]).iter().flat_map(|group| items(&group["rows"]));
    let line = |row: &&Value| row["place"].as_str().unwrap()["t.csv:".len()..].parse::<usize>().unwrap();
    estimates.sorted_by_key(line).map(|row| 1e6 * number(&row["estimated"])).collect()
}

fn write_table(sandbox: &Sandbox, rows: impl Iterator<Item = String>) {
    let rows = rows.map(|row| format!("mine,{row}\n")).join("");
    sandbox.write("t.csv", format!("target,op,dtype,dims,latency_us,source\n{rows}"));
}

fn calibrated(sandbox: &Sandbox, rows: &[String], overrides: &str) -> Value {
    let timings = timings(sandbox, rows, overrides);
    write_table(sandbox, rows.iter().zip(timings).map(|(row, time)| format!("{row},{time}")));
    sandbox.json(CALIBRATE)
}

fn constant<'a>(calibration: &'a Value, key: &str) -> &'a Value {
    items(&calibration["constants"]).iter().find(|constant| constant["key"] == key).unwrap()
}

fn text(sandbox: &Sandbox, name: &str) -> String {
    fs::read_to_string(sandbox.path(name)).unwrap()
}

/// Of a product in the tables' type.
fn trust(sandbox: &Sandbox) -> Value {
    sandbox.json("compile dense.fw -t new.toml")["trust"].take()
}

#[test]
fn it_recovers_the_constants_behind_a_table() {
    // Each in a type that it has, since the cost of emulating one can stand in for slow memory.
    let cases = [("bf16", "launch_s", 3e-6), ("bf16", "startup_s", 30e-6), ("f16", "startup_s", 60e-6)];
    for (chip, (dtype, key, cost)) in FAMILIES.into_iter().zip(cases) {
        let sums = (10..28).step_by(2).map(|power| format!("add,f16,n={}", 1 << power));
        let rows = products().into_iter().chain(sums).map(|row| row.replace("f16", dtype)).collect_vec();
        let calibration = calibrated(&sandbox(chip), &rows, &format!("{SLOWER} --set {key}={cost}"));
        for (key, truth) in [("dram.efficiency", 0.75), (key, cost)] {
            let found = constant(&calibration, key);
            assert!((number(&found["value"]) / truth - 1.0).abs() < 0.06, "{chip}: {found}");
        }
        assert!(items(&calibration["held_out"]).iter().all(|group| number(&group["median"]) < 0.03), "{chip}");
    }
}

#[test]
fn twenty_timings_give_a_range_for_latency_on_their_own_kind_of_kernel() {
    let sandbox = sandbox("edge-npu");
    calibrated(&sandbox, &products(), SLOWER);
    let trust = trust(&sandbox);
    assert_eq!((&trust["latency"]["calibrated"], &trust["energy"]["calibrated"]), (&true.into(), &false.into()));
    assert_eq!(trust["latency"]["measured_kinds"], Value::from(["16-bit matmul"]));
    assert!(trust["latency"]["error"]["held_out_rows"] == 20 && trust["energy"]["error"].is_null(), "{trust}");

    let [before, alike, unlike] = ["dense.fw -t base.toml", "dense.fw -t new.toml", "convolutions.fw -t new.toml"]
        .map(|arguments| sandbox.stdout(&format!("compile {arguments}")));
    assert!(before.contains("datasheet-only") && !before.contains("calibrated"), "{before}");
    assert!(alike.contains("calibrated on 16-bit matmul") && !alike.contains("never measured"), "{alike}");
    assert!(unlike.contains("never measured on edge-npu") && !unlike.contains("held-out error"), "{unlike}");
}

#[test]
fn energies_alone_leave_latency_datasheet_only() {
    let sandbox = sandbox("edge-npu");
    sandbox.write("t.csv", "target,op,dtype,dims,energy_mj\nmine,matmul,f16,m=512 n=512 k=512,0.4");
    sandbox.stdout(CALIBRATE);
    let trust = trust(&sandbox);
    assert_eq!((&trust["latency"]["calibrated"], &trust["energy"]["calibrated"]), (&false.into(), &true.into()));
}

#[test]
fn no_range_comes_from_nine_rows_or_from_one_shape() {
    let sandbox = sandbox("edge-npu");
    let other_type = products().into_iter().map(|row| row.replace("f16", "i8"));
    let cases = [
        (products()[..9].to_vec(), 1),
        (other_type.chain(products().into_iter().take(3)).collect(), 2),
        (vec![products().remove(7); 12], 0),
    ];
    for (rows, groups_held_out) in cases {
        assert_eq!(items(&calibrated(&sandbox, &rows, SLOWER)["held_out"]).len(), groups_held_out);
        let latency = &trust(&sandbox)["latency"];
        assert!(latency["measured_share"] == 1.0 && latency["error"].is_null(), "{latency}");
    }
}

#[test]
fn what_the_rows_cannot_determine_is_named_and_keeps_its_default() {
    let sandbox = sandbox("edge-npu");
    let calibration = calibrated(&sandbox, &products(), "--set startup_s=60e-6");
    let unused = constant(&calibration, "types.i8.mac_j");
    assert_eq!((&unused["determined"], &unused["value"]), (&"no".into(), &unused["default"]));
    let line = |text: &str| text.lines().find(|line| line.contains("i8.mac_j")).unwrap().to_owned();
    assert_eq!(line(&text(&sandbox, "new.toml")), line(&text(&sandbox, "base.toml")));
    // A run of one kernel pays for one start and one launch, so only their sum shows.
    assert_eq!(constant(&calibration, "startup_s")["determined"], "jointly");
    let shown = sandbox.stdout(CALIBRATE);
    assert!(line(&shown).ends_with("cannot determine it") && shown.contains("0.5 to 1 "), "{shown}");
}

#[test]
fn a_second_source_gets_a_timer_of_its_own() {
    let (sandbox, rows) = (sandbox("edge-npu"), products());
    let timed = rows.iter().zip(timings(&sandbox, &rows, "")).collect_vec();
    let device = timed.iter().map(|(row, time)| format!("{row},{time},profiler"));
    write_table(&sandbox, device.chain(timed[..12].iter().map(|(row, time)| format!("{row},{},host", time + 40.0))));
    let calibration = sandbox.json(CALIBRATE);
    let [host, profiler] = [0, 1].map(|group| number(&calibration["held_out"][group]["offset_s"]));
    assert!((host - 40e-6).abs() < 2e-6 && profiler == 0.0, "{host} {profiler}");
}

#[test]
fn calibrating_again_gives_the_same_file() {
    let sandbox = sandbox("edge-npu");
    calibrated(&sandbox, &products(), SLOWER);
    sandbox.stdout("calibrate t.csv -t new.toml -o again.toml");
    assert_eq!(text(&sandbox, "again.toml"), text(&sandbox, "new.toml"));
}

#[test]
fn a_failure_leaves_the_old_file_and_no_input_is_overwritten() {
    let sandbox = sandbox("edge-npu");
    let old = "# Written by `fusewright calibrate`, which may replace it while this line stays.\n";
    sandbox.write("new.toml", old);
    sandbox.write("t.csv", "target,file,dims,latency_us\nmine,dense.fw,depth=1,5");
    assert_eq!((sandbox.run(CALIBRATE).status, text(&sandbox, "new.toml")), (1, old.to_owned()));
    sandbox.write("t.csv", "target,file,latency_us\nmine,dense.fw,5");
    for (command, input) in iproduct!(["calibrate -o", "validate --plot"], ["t.csv", "base.toml", "dense.fw"]) {
        let before = text(&sandbox, input);
        assert!(
            sandbox
                .run(&format!("{command} ./{input} t.csv -t base.toml"))
                .stderr
                .contains("give the output another name")
        );
        assert_eq!(text(&sandbox, input), before);
    }
}

#[test]
fn a_figure_is_rewritten_however_it_is_spelt() {
    let base = Chip::builtin("edge-npu").unwrap().fitted_text(&Fit::default());
    let (head, tables) = base.split_once("\n[").unwrap();
    let head = head.lines().filter(|line| !line.starts_with("startup_s")).join("\n");
    let spellings = [
        "# above\nstartup_s = { value = 2e-5, range = [0, 1e-3] } # beside",
        "# above\nstartup_s.value = 2e-5 # beside\nstartup_s.range = [0, 1e-3]",
        "[startup_s]\n# above\nvalue = 2e-5 # beside\nrange = [0, 1e-3]",
    ];
    let mut fit = Fit::default();
    (fit.values, fit.data) = (vec![("startup_s".to_owned(), 0.5e-3)], "my \"timings\"".to_owned());
    for spelling in spellings {
        let original = format!("{head}\n{spelling}\n\n[{tables}");
        let text = Chip::parse("chip", &original, &[]).unwrap().fitted_text(&fit);
        let chip = Chip::parse("chip", &text, &[]).unwrap();
        let figure = chip.figures().iter().find(|figure| figure.key == "startup_s").unwrap();
        assert_eq!((figure.value, figure.freedom.as_ref().unwrap().default), (0.5e-3, 2e-5), "{text}");
        assert_eq!(["# above", "# beside"].map(|comment| text.matches(comment).count()), [1, 1], "{text}");
        assert_eq!((chip.fitted_text(&fit), chip.fitted_text(&Fit::default())), (text, original));
    }
}

#[test]
fn a_ledger_prices_its_own_chip_as_the_schedule_does() {
    let layers = "fn main(x: bf16[256, 512]) {
        for layer in 0..6 { weight w: bf16[512, 512]; x = softmax(x @ w); }
        return cumsum(x, axis=1);
    }";
    let carried = r#"%x = input name="x" : f16[256, 256] %go = input name="go" : bool[]"#;
    let square = |to, from| format!("{to} = dot({from}, {from}) contract=[[1], [0]] : f16[256, 256]");
    let body = format!("{carried} {} {} return %z, %go", square("%y", "%x"), square("%z", "%y"));
    let repeat = format!("loop(%x, %go) condition={{ {carried} return %go }} body={{ {body} }}");
    let looped = format!("fwir 1 {carried} %y = {repeat} : f16[256, 256] return %y");
    let programs = [("a.fw", layers), ("b.fw", include_str!("programs/convolutions.fw")), ("c.fwir", &looped)];
    let (mut options, mut hidden) = (Options::default(), 0.0);
    options.trips = Some(7);
    for (chip, (name, text)) in iproduct!(FAMILIES.map(|name| Chip::builtin(name).unwrap()), programs) {
        let model = Model::parse(name, text, &Default::default()).unwrap();
        let schedule = fusewright_passes::compile(model.graph(), &chip, &options).unwrap();
        let (latency, energy) = schedule.ledger().price(&chip);
        let ratios = [latency.0 / schedule.latency().0, energy.0 / schedule.energy().0];
        assert!(ratios.iter().all(|ratio| (ratio - 1.0).abs() < 1e-9), "{name} on {}: {ratios:?}", chip.name());
        hidden += schedule.timeline().overlap().0;
    }
    assert!(hidden > 0.0, "some program prefetches");
}
