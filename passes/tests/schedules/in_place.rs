//! A table is overwritten whenever its other readers can run first, and is otherwise copied.

use fusewright_graph::Graph;
use fusewright_lang::stablehlo;
use fusewright_passes::{Compilation, Fusion};
use fusewright_targets::Chip;

use crate::{FAMILIES, assert_runs_as_reported, lower, scheduled};

/// Two tables of four layers, each layer of `length` rows.
fn program(statements: &str, length: usize) -> Graph {
    let source = format!(
        "fn attend(q, keys) {{ return softmax(q @ keys.T) @ keys; }}
        fn main(q: f32[1, 128], at: i32, layer: i32) {{
            state a: f32[4, {length}, 128];
            state b: f32[4, {length}, 128];
            weight w: f32[128, 128];
            {statements}
            return q;
        }}"
    );
    lower(&source, &Default::default())
}

/// The new tensors that are at least as large as a layer.
fn large_writes(compilation: &Compilation) -> usize {
    let run = &compilation.module().run;
    let kernels = run.steps.iter().filter(|step| step.is_kernel());
    let stored = kernels.flat_map(|step| step.writes.iter().filter(move |&&write| run.table(step, write).is_none()));
    stored.filter(|&&write| run.buffers[write].ty.elements() >= 4096 * 128).count()
}

/// Checks the values under each mode, and returns the most large writes on any family.
fn copies(statements: &str) -> usize {
    let small = program(statements, 6);
    for fusion in [Fusion::None, Fusion::GreedyAll, Fusion::Saturate] {
        assert_runs_as_reported(&small, &scheduled(&small, &Chip::builtin("h100").unwrap(), fusion), statements);
    }
    let large = program(statements, 4096);
    let on = |name| large_writes(&scheduled(&large, &Chip::builtin(name).unwrap(), Fusion::Saturate));
    FAMILIES.map(on).into_iter().max().unwrap()
}

#[test]
fn a_table_whose_readers_can_run_first_is_not_copied() {
    for statements in [
        "for l in 0..4 { a = update(a, q[None], [l, at, 0]); q = attend(q, a[l]); }",
        // The reader comes later in the program, and needs a product that could share the update's kernel.
        "for l in 0..4 { let old = a; a = update(a, (q @ w)[None], [l, at, 0]); q = attend(q @ w.T, old[l]); }",
        // A chain of light ops would otherwise take the old row into the kernel that reads the new one.
        "let old = a[1, :1]; a = update(a, q[None], [1, at, 0]); q = exp(old) + a[1, :1];",
        "a = update(a, a[:1, :1] * 2, [1, at, 0]);",
        "for l in 0..2 { a = reshape(update(reshape(a, -1, 128), q, [at, 0]), a.shape); q = attend(q, a[l]); }",
    ] {
        assert_eq!(copies(statements), 0, "{statements}");
    }
}

#[test]
fn a_table_is_copied_once_if_no_order_would_do() {
    for statements in [
        "let old = a; a = update(a, q[None], [1, at, 0]); q = attend(attend(q, a[1]), old[at]); q += sum(old * a);",
        "let old = a; a = update(a, q[None], [1, at, 0]); q = update(old, -q[None], [1, 0, 0])[1, :1];",
        // Either table alone could be overwritten, so only the order of the steps shows the cycle.
        "let x, y = a, b; a = update(a, q[None], [1, at, 0]); b = update(b, q[None], [2, at, 0]);
         q = q * sum(x * b) + sum(y * a);",
    ] {
        assert_eq!(copies(statements), 1, "{statements}");
    }
}

#[test]
fn a_layer_that_is_updated_and_written_back_is_updated_in_its_table() {
    for statements in [
        "for l in 0..4 { let k = update(a[l], q, [at, 0]); q = attend(q, k); a = update(a, k[None], [l, 0, 0]); }",
        "let k = index_copy(dynamic_slice(a, [layer * 9, 0, 0], [1] + a.shape[1:])[0], 0, at[None], q);
         a = update(a, k[None], [layer * 9, 0, 0]); q = attend(q, k);",
        "let all = []; for l in 0..4 { let k = update(a[l], q, [at, 0]); q = attend(q, k); all += [k]; } a = stack(all);",
        "let k = concat([a[2][:3], q, a[2][4:]]); a = concat([a[:2], k[None], a[3:]]); q = attend(q, a[2]);",
    ] {
        assert_eq!(copies(statements), 0, "{statements}");
    }
}

/// A loop that takes each layer of a donated table in turn, updates it, and stacks it at `place` of another.
fn scan(trips: usize, place: &str) -> Graph {
    let source = format!(
        "func.func @main(%old: ALL {{tf.aliasing_output = 0 : i32}}, %row: ROW, %at: INT) -> (ALL, ROW) {{
          %zero = stablehlo.constant dense<0> : INT
          %blank = stablehlo.constant dense<0.0> : ALL
          %r:4 = stablehlo.while(%new = %blank, %from = %old, %i = %zero, %x = %row) : ALL, ALL, INT, ROW
          cond {{
            %end = stablehlo.constant dense<{trips}> : INT
            %go = stablehlo.compare LT, %i, %end, SIGNED : (INT, INT) -> tensor<i1>
            stablehlo.return %go : tensor<i1>
          }} do {{
            %one = stablehlo.constant dense<1> : INT
            %j = stablehlo.add %i, %one : INT
            %layer = stablehlo.dynamic_slice %from, %i, %zero, sizes = [1, 500] : (ALL, INT, INT) -> LAYER
            %next = stablehlo.dynamic_update_slice %layer, %x, %zero, %at : (LAYER, ROW, INT, INT) -> LAYER
            %y = stablehlo.slice %next [0:1, 0:8] : (LAYER) -> ROW
            %all = stablehlo.dynamic_update_slice %new, %next, {place}, %zero : (ALL, LAYER, INT, INT) -> ALL
            stablehlo.return %all, %from, %j, %y : ALL, ALL, INT, ROW
          }}
          return %r#0, %r#3 : ALL, ROW
        }}"
    );
    let types = [("ALL", "4x500xf32"), ("LAYER", "1x500xf32"), ("ROW", "1x8xf32"), ("INT", "i32")];
    let source = types.iter().fold(source, |source, (name, ty)| source.replace(name, &format!("tensor<{ty}>")));
    stablehlo::lower("test.mlir", &source, &Default::default()).unwrap().graph
}

#[test]
fn a_scan_that_stacks_every_layer_where_it_was_updates_one_table() {
    let has_one_table = |(trips, place)| {
        let graph = scan(trips, place);
        let compilation = scheduled(&graph, &Chip::builtin("h100").unwrap(), Fusion::Saturate);
        assert_runs_as_reported(&graph, &compilation, place);
        compilation.peak_memory_bytes() < 4 * 500 * 5
    };
    assert_eq!([(4, "%i"), (3, "%i"), (4, "%j")].map(has_one_table), [true, false, false]);
}

#[test]
fn a_layer_that_goes_elsewhere_or_whose_old_table_is_still_needed_stays_apart() {
    for statements in [
        "let k = update(a[1], q, [at, 0]); a = update(a, k[None], [2, 0, 0]);",
        "let k = update(a[1], q, [at, 0]); b = update(b, k[None], [1, 0, 0]);",
        "let k = update(a[1], q, [at, 0]); q += sum(a * k); a = update(a, k[None], [1, 0, 0]);",
    ] {
        assert_eq!(copies(statements), 1, "{statements}");
    }
    assert!(copies("a = stack([update(a[3 - l], q, [at, 0]) for l in 0..4]);") > 0);
}
