//! What an outside crate registers. The examples `new_target` and `wrapped_cost` test its families.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use fusewright::target::BuiltinModel;
use fusewright::{Chip, Registry, Rules, cli};

use crate::Sandbox;

#[test]
fn a_registered_rule_reaches_every_command() {
    let (calls, mut rules) = (Arc::new(AtomicUsize::new(0)), Rules::default());
    let counter = Arc::clone(&calls);
    rules.add_fusion("mine", move |_| {
        counter.fetch_add(1, Ordering::Relaxed);
        Vec::new()
    });
    let (registry, sandbox) = (Registry::default().with_rules(rules), Sandbox::new());
    sandbox.write("t.csv", "target,op,dtype,dims,latency_us\nedge-npu,matmul,f16,m=64 n=64 k=64,50\n");
    let run = |line: &str| {
        let path = |word: &str| if word.contains('.') { sandbox.path(word).into_os_string() } else { word.into() };
        let printed = cli::run(&registry, line.split(' ').map(path)).unwrap_or_else(|error| panic!("{line}: {error}"));
        (printed, calls.swap(0, Ordering::Relaxed))
    };
    for line in [
        "compile dense.fw",
        "compare dense.fw",
        "sweep dense.fw --ablate mine",
        "explain dense.fw",
        "explain dense.fw dot_0",
        "run dense.fw --dim rows=2 --dim width=4 --random 0 -t h100",
        "opt dense.fw --passes fuse",
        "validate t.csv",
        "calibrate t.csv -t edge-npu -o new.toml",
    ] {
        assert!(run(line).1 > 0, "{line}");
    }
    assert!(run("rules").0.contains("mine"));
    let (report, calls) = run("compile dense.fw --disable-rule mine --json");
    let options = serde_json::from_str::<serde_json::Value>(&report).unwrap()["options"].take();
    assert!(calls == 0 && options["added_rules"][0] == "mine" && options["disabled_rules"][0] == "mine");
}

#[test]
fn names_are_not_taken_twice_and_a_near_miss_is_corrected() {
    let refusal = |result: Result<Registry, fusewright::Error>| result.unwrap_err().to_string();
    assert!(refusal(Registry::default().with_family("GPU", BuiltinModel::gpu)).contains("`GPU` is taken"));
    assert!(refusal(Registry::default().with_chip(Chip::builtin_text("t4").unwrap())).contains("`t4` is taken"));
    let file = "format = 1\nname = 'quartz'\ndescription = 'Mine'\nbase = 't4'\nfamily = 'own'";
    assert!(refusal(Registry::default().with_chip(file)).contains("`family` must be one of"));
    let registry = Registry::default().with_family("own", BuiltinModel::gpu).unwrap().with_chip(file).unwrap();
    assert!(registry.chip("quarts", &[]).unwrap_err().to_string().contains("did you mean `quartz`?"));
    assert_eq!(cli::run(&registry, ["targets", "quartz"]).unwrap(), file);
}
