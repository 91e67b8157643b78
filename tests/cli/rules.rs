//! Rules from text. Each file in `rules/` holds cases apart by a blank line.

use std::fmt::Write;

use fusewright::graph::testing::{assert_close, random_arguments, random_program};
use fusewright::graph::{Graph, interpret};
use fusewright::{LoadOptions, Model, Numerics, Options, parse_rules};
use fusewright_passes::{Statistics, simplify};
use itertools::Itertools;

use super::Sandbox;

/// A case is a title that says whether anything fires, the rules, and last a program.
#[test]
fn each_rule_fires_where_it_should_and_nowhere_else() {
    let mut listing = String::new();
    for case in include_str!("rules/rewrites.txt").replace("\r\n", "\n").trim_end().split("\n\n") {
        let ((rules, program), title) = (case.rsplit_once('\n').unwrap(), case.lines().next().unwrap());
        let model = Model::parse("case.fw", program, &LoadOptions::default()).unwrap();
        for (numerics, prefix) in [(Numerics::Relaxed, "// Fires"), (Numerics::Strict, "// Fires under strict")] {
            let mut options = Options::default();
            options.numerics = numerics;
            // The built-in identity would make some of the same rewrites.
            options.rules.disable("factor-sum");
            let without = model.clone().simplify(&options).unwrap();
            parse_rules("case.rules", rules, &mut options.rules).unwrap_or_else(|error| panic!("{error}"));
            let with = model.clone().simplify(&options).unwrap_or_else(|error| panic!("{error}"));
            assert_same_values(with.graph(), model.graph(), case);
            assert_eq!(
                with.graph() != without.graph(),
                title.starts_with(prefix),
                "{numerics}: {case}\n{:?}",
                with.warnings()
            );
            if numerics == Numerics::Relaxed {
                let warnings = with.warnings().iter().map(|warning| format!("warning: {warning}\n")).join("");
                writeln!(listing, "{title}\n   {}\n=> {}\n{warnings}", ops(without.graph()), ops(with.graph()))
                    .unwrap();
            }
        }
    }
    insta::assert_snapshot!(listing);
}

/// A case is some rules, each without its name, and last a program in which the right ones must find a new form.
#[test]
fn rules_of_tensor_algebra_apply_and_their_wrong_variants_are_refused() {
    for case in include_str!("rules/tensors.txt").replace("\r\n", "\n").trim_end().split("\n\n") {
        let (rules, program) = case.rsplit_once('\n').unwrap();
        let model = Model::parse("case.fw", program, &LoadOptions::default()).unwrap();
        for line in rules.lines() {
            let (mut options, mut statistics) = (Options::default(), Statistics::default());
            let text = format!("rule it{};", line.trim_start_matches("wrong "));
            let loaded = parse_rules("case.rules", &text, &mut options.rules).map_err(|error| error.to_string());
            if line.starts_with("wrong") {
                assert!(loaded.is_err_and(|error| error.contains("the rule `it`")), "{line}");
                continue;
            }
            loaded.unwrap_or_else(|error| panic!("{error}"));
            let rewritten =
                simplify(model.graph(), &options, &mut statistics).unwrap_or_else(|it| panic!("{line}: {it}"));
            let counts = statistics.rules.get("it").copied().unwrap_or_default();
            let warnings = Vec::from_iter(statistics.warnings());
            assert!(counts.proposed > counts.pruned && warnings.is_empty(), "{line}: {warnings:?}");
            if model.graph().ids().all(|id| model.graph()[id].ty.elements() < 1 << 12) {
                assert_same_values(&rewritten, model.graph(), line);
            }
        }
    }
}

/// Three siblings join in three pairs and one triple. A join is never joined with one of its own members.
#[test]
fn a_rule_with_several_outputs_joins_each_set_once() {
    let (mut options, mut statistics) = (Options::default(), Statistics::default());
    parse_rules("tensors.rules", include_str!("../../examples/rules/tensors.rules"), &mut options.rules).unwrap();
    let program = "fn main(x: f32[6, 5]) {
        weight u: f32[5, 2]; weight v: f32[5, 3]; weight w: f32[5, 4];
        return x @ u, x @ v, x @ w;
    }";
    simplify(Model::parse("a.fw", program, &LoadOptions::default()).unwrap().graph(), &options, &mut statistics)
        .unwrap();
    let counts = statistics.rules["merge_products"];
    assert_eq!(counts.proposed - counts.pruned, 2 * (3 + 1));
}

#[test]
fn a_bad_rule_is_refused() {
    let (sandbox, mut listing) = (Sandbox::new(), String::new());
    sandbox.write("exp.fw", "fn main(x: f32[4099, 4099]) { return exp(x); }");
    for case in include_str!("rules/refusals.txt").replace("\r\n", "\n").split("\n\n") {
        sandbox.write("bad.rules", case);
        let outcome = sandbox.run("compile exp.fw --rules bad.rules");
        assert_eq!(outcome.status, 1, "{case}");
        writeln!(listing, "{}", outcome.stderr).unwrap();
    }
    insta::assert_snapshot!(listing);
}

/// Each differs by roundings alone, which some draws magnify: by cancelling, by a tie or by an exponential.
#[test]
fn a_right_rule_loads_in_every_float() {
    const RULES: &[&str] = &[
        "(x): 2 * sigmoid(x) - 1 => tanh(x / 2)",
        "(x): exp(x * 0.693147) => 2 ** x",
        "(x): x / 3 => x * (1.0 / 3)",
        "(x): x ** 2 => x * x",
        "(x): log(1 + x) => log1p(x)",
        "(x): exp(x) - 1 => expm1(x)",
        "(x): sigmoid(x) > 0.5 => x > 0",
        "(x): argmax(softmax(x), -1) => argmax(x, -1)",
        "(x): log(softmax(x)) => log_softmax(x)",
        "(x): sum(x) => sum(sum(x, 0))",
        "(x): sin(x) * sin(x) + cos(x) * cos(x) => 1",
        "(x, y): x + y - y => x",
        "(x, y): exp(x) / exp(y) => exp(x - y)",
        "(x, y): softmax(x + max(y)) => softmax(x)",
        "(x, v, w): x @ v + x @ w => x @ (v + w)",
    ];
    for (rule, dtype) in RULES.iter().cartesian_product(["f16", "bf16", "f32", "f64"]) {
        let typed = rule.split_once(')').map(|(variables, sides)| {
            format!("({}){sides}", variables[1..].split(", ").map(|it| format!("{it}: {dtype}[9, 9]")).join(", "))
        });
        let loaded = parse_rules("a.rules", &format!("rule right{};", typed.unwrap()), &mut Options::default().rules);
        loaded.unwrap_or_else(|error| panic!("{rule} in {dtype}: {error}"));
    }
}

#[test]
fn a_rule_is_refused_in_the_types_where_it_overflows() {
    let mut options = Options::default();
    parse_rules("a.rules", "rule one_root(a, b): sqrt(a) * sqrt(b) => sqrt(a * b);", &mut options.rules).unwrap();
    let [wide, narrow] = ["f32", "f16"].map(|dtype| {
        let program = format!("fn main(x: {dtype}[64], y: {dtype}[64]) {{ return sqrt(x) * sqrt(y); }}");
        Model::parse("a.fw", &program, &LoadOptions::default()).unwrap().simplify(&options).unwrap()
    });
    assert_eq!([ops(wide.graph()), ops(narrow.graph())], ["mul sqrt", "sqrt sqrt mul"]);
    assert!(narrow.warnings().iter().any(|it| it.contains("is refused in a type where it overflows")));
}

/// These rules match almost anywhere, and fill the e-graph with cycles.
#[test]
fn random_programs_keep_their_values() {
    let text = "rule negate(a, b): a - b => a + -b; rule subtract(a, b): a + b => a - -b; rule cancel(x): -(-x) => x;
        rule associate(a, b, c): a + b + c => a + (b + c); rule spread(a, b, c): a * (b + c) => a * b + a * c;
        rule factor(a, b, c): a * b + a * c => a * (b + c); rule signs(a, b): a * b => -a * -b;";
    let (mut options, mut rewritten) = (Options::default(), 0);
    options.node_limit = Some(150);
    let plain = options.clone();
    parse_rules("all.rules", text, &mut options.rules).unwrap();
    for seed in 0..60 {
        let graph = random_program(seed, 60);
        let [with, without] = [&options, &plain].map(|it| simplify(&graph, it, &mut Statistics::default()).unwrap());
        assert_same_values(&with, &graph, &format!("seed {seed}"));
        rewritten += usize::from(with != without);
    }
    assert!(rewritten > 10, "too easy: {rewritten} programs were rewritten");
}

#[test]
fn candidates_are_counted() {
    let (mut options, mut statistics) = (Options::default(), Statistics::default());
    let text =
        "rule log_exp(x): log(exp(x)) => x if x.ndim == 2; rule uphill(x): tanh(x) => -tanh(-x) if size(x) == 7;";
    parse_rules("my.rules", text, &mut options.rules).unwrap();
    let program = "fn main(x: f32[4, 6], y: f32[7]) { return -log(exp(x)), tanh(log(exp(y))); }";
    simplify(Model::parse("a.fw", program, &LoadOptions::default()).unwrap().graph(), &options, &mut statistics)
        .unwrap();
    let [log_exp, uphill] = ["log_exp", "uphill"].map(|name| statistics.rules[name]);
    assert_eq!((log_exp.proposed - log_exp.pruned, log_exp.chosen), (1, 1));
    assert!(log_exp.pruned > 0 && uphill.proposed > uphill.pruned && uphill.chosen == 0);
}

#[test]
fn every_command_that_compiles_takes_rules() {
    let sandbox = Sandbox::new();
    sandbox.write("a.fw", "fn main(x: f32[64, 64], rule: f32[64, 64]) { return tanh(x + rule - rule); }");
    sandbox.write("a.rules", "\u{feff}fwrules 1\r\n// Cancels.\r\nrule cancel(a, b): a + b - b => a;\r\n");
    sandbox.write("empty.rules", "");
    let tensors = |options: &str| sandbox.json(&format!("compile a.fw {options}"))["io_bytes"].as_u64().unwrap() >> 14;
    assert_eq!(tensors("--rules empty.rules"), 3);
    assert_eq!(tensors("--rules empty.rules --rules a.rules"), 2);
    assert_eq!(tensors("--rules a.rules --disable-rule cancel"), 3);
    assert_eq!(tensors("--rules a.rules --numerics strict"), 3);
    assert_eq!(tensors("--rules a.rules --node-limit 1"), 3);
    for command in
        ["compare a.fw", "sweep a.fw", "explain a.fw", "opt a.fw --passes algebra", "run a.fw -t h100 --random 1"]
    {
        assert_ne!(sandbox.stdout(&format!("{command} --rules a.rules")), sandbox.stdout(command), "{command}");
    }
    assert_eq!(sandbox.run("compile a.fw --rules a.rules --html a.rules").status, 1);
}

#[track_caller]
fn assert_same_values(graph: &Graph, written: &Graph, context: &str) {
    let arguments = random_arguments(written, 0);
    assert_close(&interpret(graph, &arguments).unwrap(), &interpret(written, &arguments).unwrap(), context);
}

fn ops(graph: &Graph) -> String {
    let nodes = graph.ids().map(|id| &graph[id]).filter(|it| !it.operands.is_empty() && it.op.name() != "broadcast");
    nodes.map(|node| node.op.name()).join(" ")
}
