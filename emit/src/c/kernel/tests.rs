//! Prints kernels under random plans, layouts, splits and register tiles, which no search would choose, and holds their
//! results to the executor's. Each buffer has its exact size, so the address sanitiser sees any stray access.

use std::collections::BTreeSet;
use std::fmt::Write;

use fastrand::Rng;
use fusewright_graph::testing::{assert_close, random_arguments, random_program};
use fusewright_graph::{Graph, Id, Op, Tensor, evaluate, interpret};
use fusewright_kernel::simd::{RegisterTile, Simd, Structure, Term, Vectorised};
use fusewright_kernel::{Body, Layout, Memory, Plan, execute, is_fusible};
use fusewright_lang::dsl;
use itertools::Itertools;

use super::{Operand, PACK, kernel, pack};
use crate::c::library::Library;
use crate::c::testing::{Compiler, is_thorough, vector_widths};

/// Whole programs that are each one kernel, with extents that span several vectors.
const CHOSEN: &[(&str, &str)] = &[
    ("x: f32[13, 40]", "weight w: f32[40, 70]; weight b: f32[70]; return gelu(x @ w + b);"),
    ("x: f16[9, 24], y: f16[35, 24]", "return einsum(\"mk,nk->mn\", x, y);"),
    ("x: u8[7, 24]", "weight w: i8[24, 37]; return matmul(x, w, dtype=i32);"),
    ("x: i8[7, 24], y: i8[24, 37]", "return matmul(x, y, dtype=i32);"),
    ("x: u8[24, 7]", "weight w: u8[37, 24]; return einsum(\"km,nk->mn\", x, w, dtype=u32);"),
    ("x: i8[1, 8, 6, 7]", "weight w: i8[20, 8, 3, 3]; return conv2d(x, w, padding=1, dtype=i32);"),
    ("x: f32[3, 16]", "weight w: i4[16, 21]; weight s: f32[21]; return x @ (w as f32 * s);"),
    ("x: f32[1, 5, 9, 19]", "weight w: f32[18, 5, 3, 3]; return max_pool2d(relu(conv2d(x, w, padding=1)), 2);"),
    ("x: f32[1, 20, 9, 9]", "weight w: f32[20, 1, 3, 3]; return conv2d(tanh(x), w, padding=1, stride=2, groups=20);"),
    (
        "q: f32[2, 37, 8], k: f32[2, 37, 8], v: f32[2, 37, 18]",
        "return scaled_dot_product_attention(q, k, v, is_causal=true);",
    ),
    (
        "q: f32[37, 8], k: f32[37, 8], v: f32[37, 18]",
        "return scaled_dot_product_attention(q, k, v, attn_mask=iota(37)[:, None] >> 3 == iota(37) >> 3);",
    ),
    ("q: f32[5, 20], cache: f32[37, 20]", "return scaled_dot_product_attention(q, cache, cache[:, 1:19]);"),
    ("x: f32[5, 50]", "weight g: f32[50]; weight w: f32[50, 20]; return rms_norm(x, g) @ w;"),
    ("x: f32[4, 21], y: f32[4, 30]", "return softmax(concatenate([x, -y, exp(x)], axis=1));"),
    ("x: f32[6, 8], ids: i32[6]", "weight w: f32[8, 8, 20]; return einsum(\"tk,tkn->tn\", x, w[ids]);"),
];

#[test]
fn kernels_under_any_plan_give_the_executors_values() {
    let (chosen_plans, seeds) = if is_thorough() { (24, 300) } else { (2, 20) };
    let mut reached = [0; 3];
    for (width, (lanes, flags)) in vector_widths().into_iter().enumerate() {
        let (mut program, rng) = (Program::new(lanes), &mut Rng::with_seed(width as u64));
        for (inputs, statements) in CHOSEN {
            let source = format!("fn main({inputs}) {{ {statements} }}");
            let graph = dsl::lower("case.fw", &source, &Default::default(), &mut dsl::NoImports).unwrap().graph;
            let ops = graph.ids().filter(|&id| is_fusible(&graph[id].op)).collect_vec();
            let roots = graph.outputs().iter().map(|output| output.value).collect_vec();
            (0..chosen_plans).for_each(|_| assert!(program.add(&graph, &ops, &roots, statements, rng), "{statements}"));
        }
        for seed in (0..seeds).map(|seed| seed + 1000 * width as u64) {
            let graph = &random_program(seed, 40);
            let (ops, roots) = random_ops(graph, rng);
            program.add(graph, &ops, &roots, &format!("seed {seed}"), rng);
        }
        reached = [0, 1, 2].map(|kind| reached[kind] + program.reached[kind]);
        program.check(&Compiler::new("cc").flags(flags).flags(&["-O0"]).sanitised("address,undefined"));
    }
    assert!(reached.iter().all(|&count| count > 0), "too few packed weights, 8-bit products or splits: {reached:?}");
}

/// A C program that reads its kernels' buffers from standard input, and writes their results to standard output.
struct Program {
    library: Library,
    functions: String,
    calls: String,
    input: Vec<u8>,
    /// Each result as it lies in memory, with what to say if it is wrong.
    expected: Vec<(Tensor, String)>,
    /// The packed weights, the products of words and the splits so far.
    reached: [usize; 3],
}

impl Program {
    fn new(lanes: usize) -> Self {
        let (functions, calls, input, expected, reached) = Default::default();
        Self { library: Library::new(lanes), functions, calls, input, expected, reached }
    }

    /// Adds the kernel of some ops, if they are one.
    fn add(&mut self, graph: &Graph, ops: &[Id], roots: &[Id], name: &str, rng: &mut Rng) -> bool {
        let Ok(built) = fusewright_kernel::Kernel::build(graph, ops, roots) else { return false };
        let tables = roots.iter().map(|&root| graph[root].op.writes_in_place().then(|| graph[root].operands[0]));
        let given = built.inputs.iter().copied().map(Some).chain(tables).collect_vec();
        let mut probed = graph.clone();
        given.iter().flatten().for_each(|&id| probed.output(id));
        let values = interpret(&probed, &random_arguments(graph, rng.u64(..))).unwrap();
        let mut values = values.into_iter().skip(graph.outputs().len());

        let body = built.body.online().filter(|_| rng.u8(..4) > 0).unwrap_or(built.body).skipping_masked_tiles();
        let body = body.with_shared_load().unwrap_or(body);
        let body = body.with_layouts(body.buffers().iter().map(|buffer| random_layout(buffer.ty.rank(), rng)));
        let axis = rng.choice(body.folded_axes().iter().collect_vec()).filter(|_| rng.u8(..5) == 0);
        let launches = axis.and_then(|axis| body.split(axis, rng.usize(2..5))).map_or_else(|| vec![body], Vec::from);
        self.reached[2] += launches.len() - 1;

        let (buffers, mut context) = (launches[0].buffers(), name.to_owned());
        let memories = buffers.iter().enumerate().map(|(position, buffer)| match given.get(position) {
            Some(Some(_)) => Memory::new(&values.next().unwrap(), &buffer.layout),
            _ => Memory::zeroed(&buffer.ty, &buffer.layout),
        });
        let mut memories = memories.collect_vec();
        let mut case = String::new();
        for (position, (memory, buffer)) in memories.iter().zip(buffers).enumerate() {
            self.input.extend(as_stored(memory, &buffer.layout).to_le_bytes());
            writeln!(case, "void *b{position} = input({});", buffer.ty.bytes()).unwrap();
        }
        for body in &launches {
            let plan = random_plan(body, self.library.lanes(), rng);
            write!(context, "\n{plan:?}\n{body}").unwrap();
            execute(body, &plan, u64::MAX, &mut memories).unwrap();
            case += &self.launch(body, &plan);
        }
        for (position, buffer) in buffers.iter().enumerate() {
            if (built.inputs.len()..given.len()).contains(&position) {
                self.expected.push((as_stored(&memories[position], &buffer.layout), context.clone()));
                writeln!(case, "fwrite(b{position}, 1, {}, stdout);", buffer.ty.bytes()).unwrap();
            }
            writeln!(case, "free(b{position});").unwrap();
        }
        let number = self.expected.len();
        writeln!(self.functions, "static void case{number}(void) {{\n{case}}}").unwrap();
        writeln!(self.calls, "case{number}();").unwrap();
        true
    }

    /// The statements that run a launch. Its tasks run last first, since they must not depend on each other.
    fn launch(&mut self, body: &Body, plan: &Plan) -> String {
        let program = Vectorised::new(body, &Structure::of(body, plan, plan.simd.as_ref().unwrap()));
        let reductions = program.sweeps.iter().filter_map(|sweep| sweep.reduction.as_ref());
        self.reached[1] += reductions.filter(|reduction| matches!(reduction.term, Term::Dot4 { .. })).count();
        let printed = kernel(body, plan, &mut self.library);
        let (count, scratch) = (printed.operands.len(), printed.scratch_bytes);
        let mut text = format!("{{\nvoid *operands[{count}], *scratch = aligned_alloc(64, {scratch});\n");
        let mut freed = "free(scratch);\n".to_owned();
        for (position, operand) in printed.operands.iter().enumerate() {
            let pointer = format!("operands[{position}]");
            text += &match operand {
                Operand::Buffer(buffer) => format!("{pointer} = b{buffer};\n"),
                Operand::Packed(packing) => {
                    self.reached[0] += 1;
                    writeln!(freed, "free({pointer});").unwrap();
                    let packs = pack(packing, &format!("b{}", packing.buffer), &pointer);
                    format!("{pointer} = malloc({});\n{packs}\n", packing.bytes())
                }
            };
        }
        for nest in printed.nests {
            let name = format!("task{}", self.functions.len());
            writeln!(self.functions, "FW_TASK({name}) {{\n{}}}", self.library.using(nest.body)).unwrap();
            writeln!(text, "for (int t = {}; t > 0; t--) fw_{name}(operands, scratch, t - 1, t);", nest.tasks).unwrap();
        }
        text + &freed + "}\n"
    }

    fn check(mut self, compiler: &Compiler) {
        let input =
            "static void *input(size_t n) { void *p = malloc(n); if (fread(p, 1, n, stdin) < n) abort(); return p; }";
        let (pack, main) = (self.library.using(PACK.to_owned()), format!("int main(void) {{\n{}}}", self.calls));
        let headers = "#include <stdio.h>\n#include <stdlib.h>";
        let source = [&self.library.text(), headers, include_str!("../tasks.h"), &pack, input, &self.functions, &main];
        let output = compiler.run(&source.join("\n"), &self.input);
        let mut rest = &output[..];
        for (expected, context) in self.expected {
            let bytes = rest.split_off(..expected.ty().bytes() as usize).unwrap();
            assert_close(&[Tensor::from_le_bytes(expected.ty().clone(), bytes).unwrap()], &[expected], &context);
        }
    }
}

fn as_stored(memory: &Memory, layout: &Layout) -> Tensor {
    evaluate(&Op::Transpose(layout.order.clone()), &[&memory.to_tensor()]).unwrap().swap_remove(0)
}

fn random_layout(rank: usize, rng: &mut Rng) -> Layout {
    let mut layout = Layout::row_major(rank);
    if rng.bool() {
        rng.shuffle(&mut layout.order);
    }
    layout
}

fn random_plan(body: &Body, lanes: usize, rng: &mut Rng) -> Plan {
    let mut plan = Plan::whole(body);
    let mut axes = (body.parallel_axes() | body.folded_axes()).iter().collect_vec();
    rng.shuffle(&mut axes);
    // Folds nest, so tiling every axis finely would multiply the trips past a quick test.
    let mut trips = 1;
    for &axis in &axes {
        let size = [1, 4, lanes, 2 * lanes, rng.usize(1..=body.extent(axis))][rng.usize(..5)].min(body.extent(axis));
        if rng.bool() && trips * body.extent(axis).div_ceil(size) <= 50 {
            plan.tiles[axis.index()] = size;
            trips *= plan.trips(body, axis);
        }
    }
    rng.shuffle(&mut plan.order);
    plan.spread = rng.usize(..=plan.order.len());

    rng.shuffle(&mut axes);
    let columns = body.products().flat_map(|product| product.columns.iter()).filter(|_| rng.bool()).collect_vec();
    let mut simd = Simd::new(lanes, columns.into_iter().chain(axes.into_iter().take(rng.usize(..3))));
    let program = Vectorised::new(body, &Structure::of(body, &plan, &simd));
    let folds = program.sweeps.iter().filter_map(|sweep| Some((sweep.reduction.as_ref()?.position, sweep)));
    for (_, sweep) in folds.sorted_by_key(|fold| fold.0) {
        let along = rng.choice(&sweep.dims).copied();
        simd.tiles.push(RegisterTile { along, rows: rng.usize(1..4), vectors: rng.usize(1..3) });
    }
    plan.simd = Some(simd);
    plan
}

/// One or two roots, and a random part of what they depend on.
fn random_ops(graph: &Graph, rng: &mut Rng) -> (Vec<Id>, Vec<Id>) {
    let fusible = graph.ids().filter(|&id| is_fusible(&graph[id].op)).collect_vec();
    let late = &fusible[fusible.len() / 2..];
    let roots: BTreeSet<_> = (0..rng.usize(1..3)).filter_map(|_| rng.choice(late).copied()).collect();
    let mut ops = roots.clone();
    for &id in fusible.iter().rev() {
        if ops.iter().any(|&user| graph[user].operands.contains(&id)) && rng.u8(..10) > 0 {
            ops.insert(id);
        }
    }
    (ops.into_iter().collect(), roots.into_iter().collect())
}
