//! Every command follows a narrow terminal, `NO_COLOR` and a closed pipe.

use std::process::Stdio;

use itertools::Itertools;

use crate::Sandbox;

const USE: &str = "--per token=rows --rate 30 --deadline 1ms --power-budget 100W";
const TABLE: &str = "target,op,dtype,dims,latency_us,source
edge-npu,matmul,i8,m=64 n=64 k=64,21.5,bench
edge-npu,matmul,i8,m=512 n=512 k=512,121.5,bench
";

fn commands() -> (Sandbox, Vec<String>) {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", TABLE);
    let in_use = ["compile dense.fw", "compare dense.fw", "sweep dense.fw -t h100,edge-npu --dim rows=1..4"];
    let others = [
        "check convolutions.fw",
        "explain dense.fw",
        "explain dense.fw dot_0",
        "run dense.fw --dim rows=8 --dim width=8 --random 0 -t h100",
        "targets",
        "validate t.csv",
        "calibrate t.csv -t edge-npu -o new.toml",
        "compare --help",
    ];
    (sandbox, in_use.map(|line| format!("{line} {USE}")).into_iter().chain(others.map(str::to_owned)).collect())
}

fn shown(sandbox: &Sandbox, line: &str, columns: usize) -> String {
    let output = sandbox.command(line).env("COLUMNS", columns.to_string()).output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn no_line_is_wider_than_the_terminal() {
    let (sandbox, lines) = commands();
    for (line, columns) in lines.iter().cartesian_product([60, 100]) {
        let screen = shown(&sandbox, line, columns);
        assert!(screen.lines().all(|row| row.chars().count() <= columns), "{line} in {columns}:\n{screen}");
    }
}

#[test]
fn a_narrow_table_loses_no_figure_and_data_never_wraps() {
    let sandbox = Sandbox::new();
    let line = format!("compare dense.fw {USE}");
    let words =
        |columns| shown(&sandbox, &line, columns).split_whitespace().map(str::to_owned).sorted().dedup().collect_vec();
    assert_eq!(words(60), words(300));
    for line in ["compare dense.fw --csv", "compare dense.fw --json", "opt dense.fw", "targets h100"] {
        assert_eq!(shown(&sandbox, line, 40), sandbox.stdout(line));
    }
}

#[test]
fn no_color_beats_a_terminal_that_wants_it() {
    let sandbox = Sandbox::new();
    for line in ["compare missing.fw", "sweep --unknown", "--help"] {
        let is_coloured = |no_color: &str| {
            let output = sandbox.command(line).env("CLICOLOR_FORCE", "1").env("NO_COLOR", no_color).output().unwrap();
            [output.stdout, output.stderr].concat().contains(&0x1b)
        };
        assert!(is_coloured("") && !is_coloured("1"), "{line}");
    }
}

#[test]
fn no_command_minds_a_closed_pipe() {
    let (sandbox, lines) = commands();
    for line in lines {
        let (_, writer) = std::io::pipe().unwrap();
        let output = sandbox.command(&line).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert!(output.status.success() && !String::from_utf8_lossy(&output.stderr).contains("error"), "{line}");
    }
}
