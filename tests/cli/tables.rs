//! Measurement tables, as `validate` reads them. Every number here is invented.

use itertools::Itertools;
use serde_json::Value;

use crate::Sandbox;

const HEADER: &str = "target,op,dtype,dims,latency_us,energy_mj,source";
const CLEAN: &str = "target,op,dtype,dims,latency_us,energy_mj,source
edge-npu,matmul,i8,m=64 n=64 k=64,21.5,,bench
edge-npu,add,i8,n=4096,1234.5,0.25,bench
";

/// Each row's group, shape, measurement and estimate.
fn rows(validation: &Value) -> Vec<String> {
    let of_group = |group: &Value| {
        let key = ["target", "op", "dtype", "source", "quantity"].map(|key| &group[key]).iter().join(" ");
        let rows = group["rows"].as_array().unwrap().iter();
        rows.map(|row| format!("{key} {} {} {}", row["shape"], row["measured"], row["estimated"])).collect_vec()
    };
    validation["groups"].as_array().unwrap().iter().flat_map(of_group).collect()
}

#[test]
fn a_spreadsheets_table_reads_as_a_clean_one() {
    let sandbox = Sandbox::new();
    let read = |content: &[u8]| {
        sandbox.write("t.csv", content);
        rows(&sandbox.json("validate t.csv"))
    };
    let (expected, german) = (read(CLEAN.as_bytes()), CLEAN.replace(',', ";").replace('.', ","));
    assert_eq!(expected.len(), 3);
    let texts = [
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', " , "),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n,,,,,,\n"),
        CLEAN.to_uppercase(),
        CLEAN.replace("latency_us", "Latency (µs)"),
        CLEAN.replace("m=64 n=64 k=64", "\"k = 64, n = 64, m = 64, b = 1\""),
        CLEAN.replace("1234.5", "\"1,234.5\""),
        CLEAN.replace("21.5", "\"21,5\"").replace("1234.5", "\"1234,5\"").replace("0.25", "\"0,25\""),
        CLEAN.replace("source", "source,cores").replace("bench", "bench,\"0,1\""),
        CLEAN.replace("\nedge-npu,add", &format!("\n\u{feff}{HEADER}\nedge-npu,add")),
        format!("\u{feff}{CLEAN}"),
        format!("Timings, second try\n\n{CLEAN}"),
        format!("sep=;\n{german}"),
        german.replace("1234,5", "1.234,5"),
        german.replace("1234,5", "1\u{a0}234,5"),
        german.replace(';', "\t"),
        german.clone(),
    ];
    texts.iter().for_each(|text| assert_eq!(read(text.as_bytes()), expected, "{text}"));
    let utf16 = format!("\u{feff}{german}").encode_utf16().flat_map(u16::to_le_bytes).collect_vec();
    assert_eq!(read(&utf16), expected);
}

/// Each bad row is on line 7, below a title, empty rows and a cell of two lines.
#[test]
fn a_bad_row_is_named_by_its_line() {
    let sandbox = Sandbox::new();
    let above = format!("Title\r\n\r\n{HEADER},file,notes\r\nh100,add,f16,n=8,2.5,0.5,,,\"two\r\nlines\"\r\n,,,\r\n");
    let bad = [
        ",add,f16,n=8,1",
        "h10,add,f16,n=8,1",
        "h100,,f16,n=8,1",
        "h100,gemm,f16,n=8,1",
        "h100,add,,n=8,1",
        "h100,add,fp16,n=8,1",
        "h100,add,f16,n=8k,1",
        "h100,add,f16,n=0,1",
        "h100,add,f16,n=8 N=9,1",
        "h100,add,f16,m=8,1",
        "h100,matmul,f16,m=8 n=8,1",
        "h100,attention,f16,heads=8 kv_heads=3 q=1 kv=8 d=8,1",
        "h100,conv2d,f16,c=8 h=2 w=2 k=8 r=5,1",
        "h100,matmul,f16,m=400000000000000 n=400000000000000 k=8,1",
        "h100,add,f16,n=8",
        "h100,add,f16,n=8,fast",
        "h100,add,f16,n=8,NaN",
        "h100,add,f16,n=8,-1",
        "h100,add,f16,n=8,\"1,234\"",
        "h100,add,f16,n=8,\"1,5\"",
        "h100,add,f16,n=8,1,,,,,5",
        "h100,add,f16,n=8,1,,\"bench\nh100,add,f16,n=9,1",
        "h100,,,,1,,,lost.onnx",
        "h100,,,depth=2,1,,,dense.fw",
    ];
    let shown = bad.map(|row| {
        sandbox.write("t.csv", format!("{above}{row}\r\n"));
        let outcome = sandbox.run("validate t.csv");
        assert!(outcome.status == 1 && outcome.stderr.ends_with(" --> t.csv:7\n"), "{row}\n{}", outcome.stderr);
        format!("{row}\n{}\n", outcome.stderr)
    });
    insta::assert_snapshot!(shown.concat());
}

#[test]
fn a_table_that_cannot_be_used_is_refused() {
    let sandbox = Sandbox::new();
    let groups = "target,op,dtype,source,quantity,offset_min_us,offset_max_us\nh100,add,f16,,latency";
    let files = [
        ("clean", CLEAN.to_owned()),
        ("empty", String::new()),
        ("bare", HEADER.to_owned()),
        ("unitless", CLEAN.replace("latency_us,energy_mj", "latency,energy")),
        ("twice", CLEAN.replace("source", "OP")),
        ("unsure", "target;op;dtype;dims;latency_us\nh100;add;f16;n=8;1.234".to_owned()),
        ("mixed", format!("{CLEAN}h100,add,f16,n=8,2")),
        ("groups", groups.to_owned()),
        ("reversed", format!("{groups},2,1")),
        ("repeated", format!("{groups},0,1\nh100,add,f16,,latency,0,2")),
    ];
    files.iter().for_each(|(name, text)| sandbox.write(&format!("{name}.csv"), text));
    let alone = ["empty", "bare", "unitless", "twice", "unsure"].map(|it| format!("validate {it}.csv"));
    let grouped = ["groups", "reversed", "repeated"].map(|it| format!("validate clean.csv --groups {it}.csv"));
    let others = ["validate mixed.csv -t tpu-v4", "calibrate mixed.csv -t tpu-v4 -o new.toml"].map(str::to_owned);
    let shown = alone.iter().chain(&grouped).chain(&others).map(|line| sandbox.transcript(line)).join("");
    insta::assert_snapshot!(shown);
}

#[test]
fn a_whole_models_estimate_is_that_of_compile() {
    let sandbox = Sandbox::new();
    sandbox.write("timings/t.csv", "target,file,dims,dtype,latency_ms\ntpu-v5e,dense.fw,rows=8,f8,0.5");
    let row = &sandbox.json("validate timings/t.csv --corpus .")["groups"][0]["rows"][0];
    assert_eq!(row["estimated"], sandbox.json("compile dense.fw -t tpu-v5e --dim rows=8 --dtype f8")["latency_s"]);
    assert_eq!((&row["measured"], &row["place"]), (&5e-4.into(), &"t.csv:2".into()));
}

#[test]
fn groups_choose_the_rows_and_bound_the_timer() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", format!("{CLEAN}h100,all_reduce,f16,bytes=1024 devices=2,9"));
    sandbox.write("g.csv", "target,op,dtype,source,quantity,offset_max_us\nedge-npu,add,i8,Bench,latency_us,3");
    let groups = &sandbox.json("validate t.csv --groups g.csv")["groups"];
    assert!(groups[1].is_null() && (groups[0]["offset_s"].as_f64().unwrap() - 3e-6).abs() < 1e-12, "{groups}");
    let left_out = "Left out: 2 rows in no listed group.";
    assert!(sandbox.stdout("validate t.csv --groups g.csv").contains(left_out));
}

#[test]
fn a_plot_keeps_a_name_as_text() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", CLEAN.replace("bench", "</text><script>&\u{1b}"));
    sandbox.stdout("validate t.csv --plot p.svg");
    let plot = std::fs::read_to_string(sandbox.path("p.svg")).unwrap();
    assert!(plot.contains("&lt;script&gt;&amp;") && !plot.contains("<script") && !plot.contains('\u{1b}'), "{plot}");
    assert!(plot.contains("edge-npu (datasheet-only): latency") && plot.contains("edge-npu (datasheet-only): energy"));
}
