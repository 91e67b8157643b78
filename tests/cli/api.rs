//! What only the library offers: walking a compiled program, and binding its weights.

use fusewright::graph::{Role, Tensor};
use fusewright::schedule::{Action, Content};
use fusewright::tensors::Arguments;
use fusewright::{Compiled, Executable, LoadOptions, Model, Options, load_chip};

use crate::FAMILIES;

fn compiled(name: &str, chip: &str) -> Compiled {
    let path = format!("{}/tests/cli/programs/{name}", env!("CARGO_MANIFEST_DIR"));
    let mut small = LoadOptions::default();
    small.dims = Model::load(&path, &small).unwrap().dims().keys().map(|dim| (dim.clone(), 16)).collect();
    let model = Model::load(&path, &small).unwrap();
    model.compile(&load_chip(chip, &[]).unwrap(), &Options::default()).unwrap()
}

#[test]
fn a_compiled_program_can_be_kept_and_shared() {
    fn shareable<T: Send + Sync + 'static>() {}
    let _ = (shareable::<Model>, shareable::<Compiled>, shareable::<Executable>);
    // Its model and its chip are gone by now.
    assert!(compiled("dense.fw", "h100").report().latency_s > 0.0);
}

#[test]
fn bound_weights_give_the_results_of_a_whole_run() {
    for name in ["dense.fw", "cache.fw", "sharded.mlir"] {
        let compiled = compiled(name, "h100");
        let mut arguments = Arguments::default();
        arguments.seed = Some(1);
        let all = arguments.bind(compiled.model()).unwrap().tensors;
        let [weights, inputs]: [Vec<Tensor>; 2] = [true, false].map(|wanted| {
            let given = compiled.model().graph().parameters().iter().zip(&all);
            given.filter(|(it, _)| (it.role == Role::Weight) == wanted).map(|(_, it)| it.clone()).collect()
        });
        let executable = compiled.bind(&weights).unwrap();
        for _ in 0..2 {
            assert_eq!(executable.run(&inputs).unwrap(), compiled.run(&all).unwrap().0, "{name}");
        }
        assert!(executable.run(&[]).unwrap_err().to_string().contains("0 tensors are given"));
        assert!(compiled.bind(&all).is_err());
    }
}

#[test]
fn a_schedule_launches_the_reports_kernels_on_live_buffers() {
    for (name, chip) in
        ["dense.fw", "cache.fw", "convolutions.fw"].into_iter().flat_map(|it| FAMILIES.map(|chip| (it, chip)))
    {
        let compiled = compiled(name, chip);
        let schedule = compiled.schedule();
        let is_given = |content: &Content| !matches!(content, Content::Computed | Content::InPlaceOf(_));
        let mut live: Vec<bool> = schedule.buffers.iter().map(|buffer| is_given(&buffer.content)).collect();
        let mut launched = Vec::new();
        for step in &schedule.steps {
            assert!(step.reads.iter().all(|&buffer| live[buffer]), "{name} on {chip}: {step:?}");
            step.writes.iter().for_each(|&buffer| live[buffer] = true);
            step.last_uses.iter().for_each(|&buffer| live[buffer] = false);
            if let Action::Launch(names) = &step.action {
                launched.extend(names.iter().cloned());
            }
        }
        assert!(schedule.outputs.iter().all(|&buffer| live[buffer]));
        assert_eq!(launched, compiled.report().kernels.into_iter().map(|kernel| kernel.name).collect::<Vec<_>>());
    }
}

#[test]
fn a_cache_is_written_in_place() {
    let schedule = compiled("cache.fw", "h100").schedule();
    let tables = schedule.buffers.iter().filter_map(|buffer| match buffer.content {
        Content::InPlaceOf(table) => Some(&schedule.buffers[table].content),
        _ => None,
    });
    assert!(tables.into_iter().any(|content| matches!(content, Content::Parameter(_))));
}
