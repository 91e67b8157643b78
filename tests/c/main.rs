//! Emitted C, built alone and held to the interpreter. `FUSEWRIGHT_THOROUGH=1` runs many more programs, optimised.

mod embedding;
mod random;
#[path = "../../passes/tests/schedules/tangle.rs"]
mod tangle;
#[path = "../../emit/src/c/testing.rs"]
mod testing;
mod values;

use fusewright::graph::testing::assert_close;
use fusewright::graph::{Graph, Role, Tensor, interpret};
use fusewright::{Backend, Emitted, Fusion, Options, load_chip};
use itertools::Itertools;

use self::testing::{Compiler, is_thorough, vector_widths};

/// How a program is searched for and built.
#[derive(Debug)]
struct Build {
    fusion: Fusion,
    lanes: usize,
    /// Whether the chip has tiny caches and free dispatches, so that small programs get many tiles and tasks.
    is_cramped: bool,
    compiler: Compiler,
}

impl Build {
    /// Consecutive numbers take turns through the modes of fusion, the vector widths and both kinds of chip.
    fn numbered(number: u64) -> Self {
        let (number, widths) = (number as usize, vector_widths());
        let (lanes, flags) = widths[number % widths.len()];
        let command = if is_thorough() && number % 7 < 2 { "clang" } else { "cc" };
        Self {
            fusion: [Fusion::Saturate, Fusion::Greedy, Fusion::Saturate, Fusion::None, Fusion::Saturate][number % 5],
            lanes,
            is_cramped: number / widths.len() % 2 == 1,
            compiler: Compiler::new(command).flags(flags).flags(&[if is_thorough() { "-O2" } else { "-O0" }]),
        }
    }

    fn sanitised(self) -> Self {
        Self { compiler: self.compiler.sanitised("address,undefined"), ..self }
    }

    fn emit(&self, graph: &Graph) -> Emitted {
        let mut figures = vec![("vector.bytes", 4 * self.lanes), ("cores", 3)];
        if self.is_cramped {
            figures.extend([("onchip_bytes", 16384), ("cache.l1_bytes", 2048), ("dispatch_s", 0), ("clock_hz", 1000)]);
        }
        let figures = figures.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect_vec();
        let mut options = Options::default().for_backend(Backend::C);
        options.fusion = self.fusion;
        let compilation = fusewright_passes::compile(graph, &load_chip("host", &figures).unwrap(), &options).unwrap();
        fusewright_emit::c(compilation.module()).unwrap()
    }

    /// Runs a graph twice, the second time with its state in place, and expects the interpreter's results of both.
    fn check(&self, graph: &Graph, arguments: &[Tensor], name: &str) {
        let context = format!("{name}, {self:?}");
        // The harness shows this only if the test fails, as it does when the compiler or the program does.
        println!("{context}");
        let emitted = self.emit(graph);
        let source = [&emitted.text, emitted.header.as_deref().unwrap(), include_str!("run.c")].join("\n");
        let weights_first = graph.parameters().iter().zip(arguments).sorted_by_key(|(it, _)| it.role != Role::Weight);
        let input = weights_first.flat_map(|(_, tensor)| tensor.to_le_bytes()).collect_vec();
        let (output, expected) = (self.compiler.run(&source, &input), interpret(graph, arguments).unwrap());
        let mut rest = &output[..];
        for call in ["apart", "in place"] {
            let read = |like: &Tensor| {
                Tensor::from_le_bytes(like.ty().clone(), rest.split_off(..like.ty().bytes() as usize).unwrap()).unwrap()
            };
            assert_close(&expected.iter().map(read).collect_vec(), &expected, &format!("{context}, {call}"));
        }
    }
}
