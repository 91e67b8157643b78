//! Runs a set of ops as one kernel under random plans, layouts and splits.

use fastrand::Rng;
use fusewright_graph::testing::assert_close;
use fusewright_graph::{Graph, Id, Op, Tensor, evaluate};
use fusewright_kernel::{Body, BufferKind, BuildError, Counter, Kernel, Layout, Memory, Plan, execute, is_fusible};
use fusewright_lang::dsl;
use itertools::Itertools;

/// A program in the language, and all of it as one kernel that stores its outputs.
pub fn fuse_all(source: &str) -> (Graph, Result<Kernel, BuildError>, Vec<Id>) {
    let graph = dsl::lower("case.fw", source, &fusewright_lang::Options::default(), &mut dsl::NoImports).unwrap().graph;
    let roots: Vec<_> = graph.outputs().iter().map(|output| output.value).collect();
    let ops: Vec<_> = graph.ids().filter(|&id| is_fusible(&graph[id].op)).collect();
    let kernel = Kernel::build(&graph, &ops, &roots);
    (graph, kernel, roots)
}

/// The interpreter's value for every node.
pub fn all_values(graph: &Graph, arguments: &[Tensor]) -> Vec<Tensor> {
    let mut results: Vec<Vec<Tensor>> = Vec::new();
    for node in graph.ids().map(|id| &graph[id]) {
        let operands: Vec<_> = node.operands.iter().map(|id| &results[id.index()][0]).collect();
        let values = match node.op {
            Op::Parameter(position) => vec![arguments[position].clone()],
            Op::Result(position) => vec![results[node.operands[0].index()][position].clone()],
            _ => evaluate(&node.op, &operands).unwrap(),
        };
        results.push(values);
    }
    results.into_iter().map(|mut values| values.swap_remove(0)).collect()
}

/// A kernel of a graph, and what it should compute.
pub struct Trial<'a> {
    pub graph: &'a Graph,
    pub values: &'a [Tensor],
    pub kernel: &'a Kernel,
    pub roots: &'a [Id],
    pub name: &'a str,
}

impl Trial<'_> {
    /// Runs a form of the kernel's body in random layouts, split if `split` and it can be. Returns whether it was.
    pub fn run(&self, body: &Body, split: bool, rng: &mut Rng) -> bool {
        let body = body.with_layouts(body.buffers().iter().map(|buffer| random_layout(buffer.ty.rank(), rng)));
        let halves = rng.choice(splits(&body)).filter(|_| split);
        let launches = halves.map_or_else(|| vec![body], Vec::from);

        let inputs = self.kernel.inputs.iter().map(|&id| Some(id));
        let tables = self.roots.iter().map(|&id| &self.graph[id]);
        let mut initial = inputs.chain(tables.map(|node| node.op.writes_in_place().then(|| node.operands[0])));
        let buffers = launches[0].buffers().iter();
        let mut memories: Vec<_> = buffers
            .map(|buffer| match initial.next().flatten() {
                Some(id) => Memory::new(&self.values[id.index()], &buffer.layout),
                None => Memory::zeroed(&buffer.ty, &buffer.layout),
            })
            .collect();

        let mut context = self.name.to_owned();
        for body in &launches {
            let plan = random_plan(body, rng);
            context += &format!("\n{plan:?}\n{body}");
            let count = Counter::new(body).count(&plan).clone();
            let counted = execute(body, &plan, count.footprint.total, &mut memories);
            let counted = counted.unwrap_or_else(|error| panic!("{context}: {error}"));
            assert_eq!((counted.tile_bytes, counted.tiles), (count.tile_bytes(), count.tiles), "{context}");
        }
        let stored = &memories[self.kernel.inputs.len()..][..self.roots.len()];
        let expected: Vec<_> = self.roots.iter().map(|root| self.values[root.index()].clone()).collect();
        assert_close(&stored.iter().map(Memory::to_tensor).collect::<Vec<_>>(), &expected, &context);
        launches[0].buffers().iter().any(|buffer| buffer.kind == BufferKind::Partial)
    }
}

fn splits(body: &Body) -> Vec<[Body; 2]> {
    let ways = body.folded_axes().iter().flat_map(|axis| (2..=5).map(move |parts| (axis, parts)));
    let ways = ways.collect_vec();
    let pairs = ways.iter().copied().filter(|&(_, parts)| parts < 4).array_combinations::<2>();
    let single = ways.iter().filter_map(|&(axis, parts)| body.split(axis, parts));
    single.chain(pairs.filter_map(|cuts| body.split_over(&cuts))).collect()
}

fn random_plan(body: &Body, rng: &mut Rng) -> Plan {
    let mut plan = Plan::whole(body);
    let mut axes: Vec<_> = (body.parallel_axes() | body.folded_axes()).iter().collect();
    rng.shuffle(&mut axes);
    // Folds nest, so tiling every axis finely would multiply the trips past a quick test.
    let mut trips = 1;
    for axis in axes {
        let size = if rng.u8(..4) == 0 { 1 } else { rng.usize(1..=body.extent(axis)) };
        if rng.u8(..4) > 0 && trips * body.extent(axis).div_ceil(size) <= 200 {
            plan.tiles[axis.index()] = size;
            trips *= plan.trips(body, axis);
        }
    }
    rng.shuffle(&mut plan.order);
    plan.spread = rng.usize(..=plan.order.len());
    plan
}

fn random_layout(rank: usize, rng: &mut Rng) -> Layout {
    let mut layout = Layout::row_major(rank);
    rng.shuffle(&mut layout.order);
    layout.tile = rng.bool().then(|| [rng.usize(1..4), rng.usize(1..6)]);
    layout
}
