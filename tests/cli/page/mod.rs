//! `--html`, as text. `browser` opens the pages.

mod browser;

use std::fs;

use fusewright::{LoadOptions, Model, Options, Scenario, load_chip};

use crate::{FAMILIES, Sandbox};

/// It would end an attribute, a script and a drawing, and start an element.
const HOSTILE: &str = "'\"></script></svg><img src=x onerror=alert(1)>";

const LAYERS: &str = "dim layers = 40;
fn main(x: f16[256, 512]) {
    for layer in 0..layers {
        weight up: f16[512, 2048];
        weight down: f16[2048, 512];
        let wide = barrier(x @ up);
        x = barrier(wide @ down);
    }
    return sum(x);
}";

fn page(sandbox: &Sandbox, line: &str) -> String {
    sandbox.stdout(&format!("{line} --html page.html"));
    fs::read_to_string(sandbox.path("page.html")).unwrap()
}

/// Each kind of page, with [`HOSTILE`] in a line of the program and in the name of the chip.
fn hostile_pages(sandbox: &Sandbox) -> Vec<String> {
    sandbox.write("hostile.fw", LAYERS.replace("x @ up);", &format!("x @ up); // {HOSTILE} \u{1b}[2J \u{202e}")));
    let name = format!("name = {}", serde_json::to_string(HOSTILE).unwrap());
    sandbox.write("hostile.toml", sandbox.stdout("targets tpu-v5e").replacen("name = \"tpu-v5e\"", &name, 1));
    let commands = ["compile", "compare -t t4 -t edge-npu --deadline 5ms", "sweep --dim layers=1,2 --set cores=0,1,2"];
    commands.iter().map(|command| page(sandbox, &format!("{command} hostile.fw -t hostile.toml"))).collect()
}

fn section<'a>(page: &'a str, id: &str) -> &'a str {
    let (_, rest) = page.split_once(&format!("<section id=\"{id}\">")).unwrap_or_else(|| panic!("no section {id}"));
    rest.split_once("</section>").unwrap().0
}

#[test]
fn a_page_shows_every_kernel_and_folds_what_repeats() {
    let sandbox = Sandbox::new();
    sandbox.write("layers.fw", LAYERS);
    for chip in FAMILIES {
        let line = format!("compile layers.fw -t {chip} --fusion greedy --set launch_s=2e-6");
        let (page, report) = (page(&sandbox, &line), sandbox.json(&line));
        let kernels = report["kernels"].as_array().unwrap();
        for kernel in kernels {
            assert!(section(&page, "kernels").contains(&format!("id=\"k{}\"", kernel["class"])));
            assert!(section(&page, "roofline").contains(&format!("href=\"#k{}\"", kernel["class"])));
            assert!(section(&page, "timeline").contains(&format!("\"{}: ", kernel["name"].as_str().unwrap())));
        }
        assert!(page.contains("<li>launch_s = 2e-6</li><li>fusion greedy</li><li>layers = 40</li>"));
        let graph = section(&page, "graph");
        assert!(graph.contains("<b>× ") && graph.contains("class=\"edge\""), "{chip}");
        assert!(kernels.len() > 80 && graph.matches("class=\"node\"").count() < 12, "{chip}");
        assert!(section(&page, "kernels").contains("<a href=\"#f0-6\">6</a>"));
        assert!(section(&page, "source").split("id=\"f0-").any(|row| row.starts_with("6\"") && row.contains("x @ up")));
        assert_eq!(page.contains("datasheet-only"), report["trust"]["energy"]["calibrated"] == false, "{chip}");
        assert_eq!(page, self::page(&sandbox, &line), "the same input gives the same bytes");
    }
}

#[test]
fn a_comparison_shows_its_verdict_its_ranges_and_what_is_unknown() {
    let sandbox = Sandbox::new();
    sandbox.write("layers.fw", LAYERS);
    let line = "compare layers.fw -t h100 -t eyeriss --per token=256 --deadline 1s";
    let (page, reports) = (page(&sandbox, line), sandbox.json(line));
    assert!(page.contains("Fastest</span><strong>h100</strong>") && page.contains("Cost per million tokens"));
    let charts = section(&page, "charts");
    assert_eq!(charts.contains("class=\"range\""), !reports[0]["trust"]["latency"]["error"].is_null());
    assert_eq!((charts.matches("<circle").count(), charts.matches(">unknown<").count()), (5, 1));
    assert!(section(&page, "trust").contains("price unknown"));
}

#[test]
fn a_sweep_shows_its_front_its_curves_and_its_failures() {
    let sandbox = Sandbox::new();
    sandbox.write("layers.fw", LAYERS);
    let line = "sweep layers.fw --dim layers=1..8 --set cores=0,66,132";
    let (page, sweep) = (page(&sandbox, line), sandbox.json(line));
    let table = section(&page, "rows");
    assert_eq!(table.matches(">front<").count(), sweep["front"].as_array().unwrap().len());
    assert_eq!((table.matches("<tr id").count(), table.matches("failed: ").count()), (12, 4));
    for (id, charts) in [("front", 2), ("axis0", 4), ("axis1", 4)] {
        assert_eq!(section(&page, id).matches("<circle").count(), 8 * charts, "{id}");
    }
}

#[test]
fn names_stay_text() {
    let sandbox = Sandbox::new();
    let location = "<img src=x>";
    let negate = format!("%0 = stablehlo.negate %x : tensor<4xf32> loc(\"{location}\")");
    sandbox.write(
        "a.mlir",
        format!("func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {{\n{negate}\nreturn %0 : tensor<4xf32>\n}}"),
    );
    for page in hostile_pages(&sandbox).into_iter().chain([page(&sandbox, "compile a.mlir")]) {
        assert!(page.contains("&lt;img src=x") && !page.contains("<img") && !page.contains(['\u{1b}', '\u{202e}']));
        assert!(page.contains("default-src 'none'") && !page.contains("://"));
    }
}

#[test]
fn a_page_stays_small_however_many_kernels_there_are() {
    let sandbox = Sandbox::new();
    sandbox.write("layers.fw", LAYERS);
    let page = page(&sandbox, "compile layers.fw --dim layers=5000");
    assert!(page.len() < 1 << 20 && page.contains("too many to draw"), "{} bytes", page.len());
}

#[test]
fn a_parsed_model_is_quoted_and_one_with_no_kernels_has_a_page() {
    let chip = load_chip("h100", &[]).unwrap();
    let page = |text: &str| {
        let model = Model::parse("cell.fw", text, &LoadOptions::default()).unwrap();
        model.compile(&chip, &Options::default()).unwrap().page(&Scenario::default()).unwrap()
    };
    assert!(section(&page("fn main(x: f32[8]) { return exp(x); }"), "source").contains("return exp(x);"));
    let empty = page("fn main(x: f32[8]) { return x; }");
    let (_, body) = empty.split_once("<main>").unwrap();
    assert!(!body.split_once("</main>").unwrap().0.contains("NaN"));
}

#[test]
fn a_page_never_replaces_an_input() {
    let sandbox = Sandbox::new();
    sandbox.write("empty.fw", "");
    sandbox.write("layers.fw", format!("import \"empty.fw\";\n{LAYERS}"));
    for command in ["compile", "compare", "sweep"] {
        let outcome = sandbox.run(&format!("{command} layers.fw --html empty.fw"));
        assert!(outcome.status == 1 && outcome.stderr.contains("it is also an input"), "{}", outcome.stderr);
    }
}
