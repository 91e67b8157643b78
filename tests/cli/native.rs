//! Native code through the command line: its results, its compiler and cache, and `bench`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use itertools::Itertools;

use crate::{Sandbox, items, number, records, unwrapped};

const RUN: &str = "run sum.fw -t host";
const RESULT: &str = "out0 i32[4] 1, 3, 5, 7";

/// A sandbox with a cache of its own, and a compiler that notes each library that it links.
struct Machine(Sandbox);

impl Machine {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        sandbox.write("sum.fw", "fn main(w: i32[4]) { return 2 * iota([4], 0) + 1 + minimum(w, 0); }");
        sandbox.write("noting-cc", "case \"$*\" in *-shared*) echo >> links;; esac\nexec cc \"$@\"\n");
        sandbox.write("links", "");
        Self(sandbox)
    }

    fn command(&self) -> Command {
        let mut command = self.0.command(&format!("{RUN} --random 0"));
        command.env("CC", "sh noting-cc").env("XDG_CACHE_HOME", self.0.path("cache"));
        command
    }

    /// Whether a run, which must give the right result, had to compile.
    #[track_caller]
    fn compiles(&self, command: &mut Command) -> bool {
        let links = || fs::read(self.0.path("links")).unwrap().len();
        let (before, output) = (links(), command.output().unwrap());
        let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert_eq!(unwrapped(&stdout), RESULT, "{stderr}");
        links() > before
    }

    fn folder(&self) -> PathBuf {
        self.0.path("cache/fusewright/native")
    }

    fn entries(&self) -> Vec<PathBuf> {
        fs::read_dir(self.folder()).unwrap().map(|entry| entry.unwrap().path()).collect()
    }
}

#[track_caller]
fn refusal(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &b""[..]));
    unwrapped(&String::from_utf8(output.stderr).unwrap())
}

#[test]
fn a_damaged_entry_is_compiled_again() {
    let machine = Machine::new();
    assert!(machine.compiles(&mut machine.command()));
    assert!(!machine.compiles(&mut machine.command()));
    let entry = machine.entries().into_iter().exactly_one().unwrap();
    let mut bytes = fs::read(&entry).unwrap();
    fs::write(&entry, &bytes[..bytes.len() / 2]).unwrap();
    assert!(machine.compiles(&mut machine.command()));
    bytes[5000] ^= 1;
    fs::write(&entry, bytes).unwrap();
    assert!(machine.compiles(&mut machine.command()));
    assert!(!machine.compiles(&mut machine.command()));
}

#[test]
fn an_entry_for_other_flags_or_another_cpu_is_not_loaded() {
    let machine = Machine::new();
    assert!(machine.compiles(&mut machine.command()));
    assert!(machine.compiles(machine.command().env("CC", "sh noting-cc -g0")));
    // The same command, as it would behave where the CPU has one more feature.
    machine.0.write("noting-cc", "case \"$*\" in *-shared*) echo >> links;; esac\nexec cc -D__FEATURE__ \"$@\"\n");
    assert!(machine.compiles(&mut machine.command()));
    assert_eq!(machine.entries().len(), 3);
}

#[test]
fn fast_math_in_the_users_flags_changes_no_result() {
    let sandbox = Sandbox::new();
    let program = "fn main(w: f32[]) { let zero = w - w; return maximum(zero / zero, 1), (zero + 1e-30) * 1e-10; }";
    sandbox.write("edges.fw", program);
    let expected = sandbox.stdout("run edges.fw --random 0");
    for compiler in ["cc -ffast-math", "cc -Ofast", "cc -ffinite-math-only"] {
        let output = sandbox.command("run edges.fw --random 0 -t host").env("CC", compiler).output().unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap(), expected, "{compiler}");
    }
    sandbox.stdout("compile edges.fw -t host --emit c -o edges.c");
    let output = Command::new("cc").args(["-ffast-math", "-fsyntax-only"]).arg(sandbox.path("edges.c")).output();
    let message = String::from_utf8(output.unwrap().stderr).unwrap();
    assert!(message.contains("compile it without -ffast-math"), "{message}");
}

#[test]
fn a_sort_is_priced_as_scalar_code_on_the_cores_that_have_a_line() {
    let sandbox = Sandbox::new();
    let latency = |rows: usize| {
        sandbox.write("sort.fw", format!("fn main(x: f32[{rows}, 65536]) {{ return sort(x, axis=1); }}"));
        number(&sandbox.json("compile sort.fw -t xeon-8480")["latency_s"])
    };
    let steps = 65536.0 * 16.0;
    assert!((2e-9..2e-8).contains(&(latency(1) / steps)), "{}", latency(1));
    assert!(latency(8) < 1.1 * latency(1) && latency(1024) > 8.0 * latency(1));
}

#[test]
fn it_runs_without_a_cache_that_it_can_trust() {
    let machine = Machine::new();
    assert!(machine.compiles(&mut machine.command()));
    fs::set_permissions(machine.folder(), PermissionsExt::from_mode(0o777)).unwrap();
    assert!(machine.compiles(&mut machine.command()));
    assert!(machine.compiles(machine.command().env("XDG_CACHE_HOME", machine.0.path("sum.fw"))));
}

#[test]
fn racing_processes_leave_one_whole_entry() {
    let machine = Machine::new();
    let children = [(); 3].map(|()| machine.command().stdout(Stdio::piped()).spawn().unwrap());
    for child in children {
        assert_eq!(unwrapped(&String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap()), RESULT);
    }
    assert_eq!(machine.entries().len(), 1);
    assert!(!machine.compiles(&mut machine.command()));
}

#[test]
fn a_bad_environment_is_explained() {
    let machine = Machine::new();
    let missing = refusal(machine.command().env_remove("CC").env("PATH", machine.0.path("nothing")));
    assert!(
        missing.contains("cannot start the C compiler `cc`") && missing.contains("install gcc or clang"),
        "{missing}"
    );
    let broken = refusal(machine.command().env("CC", "cc --no-such-flag"));
    assert!(broken.contains("the C compiler `cc --no-such-flag` failed"), "{broken}");
    for threads in ["0", "-1", "many", "1e9"] {
        let message = refusal(machine.command().env("FUSEWRIGHT_THREADS", threads));
        assert!(message.contains(&format!("FUSEWRIGHT_THREADS is `{threads}`")), "{message}");
    }
}

#[test]
fn native_code_is_held_to_the_machines_memory_and_not_to_the_interpreters() {
    let sandbox = Sandbox::new();
    // The table of 2^30 and more products is never stored.
    sandbox.write("table.fw", "fn main(x: f32[33000, 1], y: f32[33000]) { return max(0 * x * y + 1, axis=[0, 1]); }");
    assert!(sandbox.run("run table.fw --random 0").stderr.contains("the interpreter's limit"));
    assert_eq!(unwrapped(&sandbox.stdout("run table.fw --random 0 -t host")), "out0 f32[] 1.0");
    sandbox.write("vast.fw", "fn main(x: f32[1000000, 1000000, 100]) { return x + 1; }");
    let message = refusal(&mut sandbox.command("run vast.fw --random 0 -t host"));
    assert!(message.contains("bytes of memory, and this machine has"), "{message}");
}

#[test]
fn the_peak_counts_each_order_in_which_a_weight_is_held() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "tied.fw",
        "fn main(id: i32[1]) { weight w: f32[4096, 256]; return barrier(embedding(id, w)) @ transpose(w, [1, 0]); }",
    );
    let planned = number(&sandbox.json("compile tied.fw -t host --emit c -o tied.c")["peak_memory_bytes"]);
    let code = fs::read_to_string(sandbox.path("tied.c")).unwrap();
    let held = code.lines().find_map(|line| line.strip_prefix("#define FW_HELD_BYTES ")?.strip_suffix('u')).unwrap();
    assert!((1.0..1.05).contains(&(planned / held.parse::<f64>().unwrap())), "{planned} against {held}");
}

#[test]
fn only_the_checking_executor_counts() {
    let (machine, line) = (Machine::new(), format!("{RUN} --random 0"));
    assert!(machine.0.json(&line).get("tiles").is_none());
    assert!(number(&machine.0.json(&format!("{line} --checked"))["tiles"]) >= 1.0);
}

#[test]
fn bench_times_each_kernel_of_the_report() {
    let (sandbox, options) = (Sandbox::new(), "dense.fw --dim rows=8 --dim width=64 -t host --fusion none");
    let (bench, report) =
        (sandbox.json(&format!("bench {options} --time 1ms")), sandbox.json(&format!("compile {options}")));
    assert_eq!(bench["latency_s"], report["latency_s"]);
    assert!(0.0 < number(&bench["measured_s"]) && number(&bench["measured_s"]) <= number(&bench["median_s"]));
    assert!(items(&report["kernels"]).len() > 1 && number(&bench["runs"]) >= 3.0);
    for (timed, kernel) in items(&bench["kernels"]).iter().zip_eq(items(&report["kernels"])) {
        assert_eq!((&timed["name"], &timed["latency_s"]), (&kernel["name"], &kernel["latency_s"]));
        assert!(number(&timed["measured_s"]) > 0.0);
    }
    let screen = sandbox.stdout(&format!("bench {options} --time 1ms"));
    assert!(["measured", "estimate", "the least of", "thread"].iter().all(|word| screen.contains(word)), "{screen}");
}

#[test]
fn bench_refuses_what_it_cannot_time_or_record() {
    let sandbox = Sandbox::new();
    let on_gpu = refusal(sandbox.command("bench dense.fw -t h100").env("FUSEWRIGHT_PYTHON", "./absent"));
    assert!(on_gpu.contains("there is no GPU") && on_gpu.contains("with `-t host`"), "{on_gpu}");
    assert!(refusal(&mut sandbox.command("bench dense.fw -t tpu-v5e")).contains("with `-t host`"));
    assert!(refusal(&mut sandbox.command("bench dense.fw --tune best.pins")).contains("is for a GPU"));
    assert!(refusal(&mut sandbox.command("bench dense.fw --dtype f16")).contains("`--dtype` changes cost alone"));
    assert!(
        refusal(&mut sandbox.command("bench dense.fw --dim rows=1 --time 1ms --set cores=1 --csv")).contains("`--set`")
    );
}

#[test]
fn benchs_tables_calibrate_a_chip_that_still_runs_natively() {
    let machine = Machine::new();
    let (sandbox, options) =
        (&machine.0, ["dense.fw --dim rows=8 --dim width=64 --fusion none", "cache.fw --dim context=64"]);
    for (number, options) in options.iter().enumerate() {
        sandbox.write(&format!("tables/{number}.csv"), sandbox.stdout(&format!("bench {options} --time 1ms --csv")));
    }
    let row = records(&fs::read_to_string(sandbox.path("tables/0.csv")).unwrap()).remove(0);
    assert_eq!([&row["target"], &row["dims"], &row["compiled_with"]], ["host", "rows=8 width=64", "fusion=none"]);
    let validation = sandbox.json("validate tables/0.csv");
    let report = sandbox.json(&format!("compile {} -t host", options[0]));
    assert_eq!(validation["groups"][0]["rows"][0]["estimated"], report["latency_s"]);

    sandbox.stdout("calibrate tables/0.csv tables/1.csv -t host -o mine.toml");
    assert_eq!(sandbox.json("compile dense.fw -t mine.toml")["trust"]["latency"]["calibrated"], true);
    let mut command = sandbox.command("run sum.fw --random 0 -t mine.toml");
    assert!(machine.compiles(command.env("CC", "sh noting-cc").env("XDG_CACHE_HOME", sandbox.path("cache"))));
}
