//! The text form of the IR.

use fusewright_graph::testing::random_program;
use fusewright_graph::{DType, Graph, Op, Role, Scalar, Source, Tensor, TensorType};
use fusewright_lang::ir::{parse, print};
use itertools::Itertools;
use strum::IntoEnumIterator;

const EVERY_OP: &str = include_str!("every_op.fwir");

#[track_caller]
fn assert_parses_back(graph: &Graph) {
    let text = print(graph);
    let parsed = parse("printed.fwir", &text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    assert!(parsed == *graph, "{text}");
    assert!(graph.ids().all(|id| graph.source(id) == parsed.source(id)), "{text}");
}

#[test]
fn every_op_prints_as_it_was_written() {
    let graph = parse("every_op.fwir", EVERY_OP).unwrap_or_else(|error| panic!("{error}"));
    assert_eq!(print(&graph).lines().collect_vec(), EVERY_OP.lines().collect_vec());
}

#[test]
fn random_programs_parse_back() {
    (0..500).for_each(|seed| assert_parses_back(&random_program(seed, 40)));
}

#[test]
fn constants_keep_every_bit() {
    for dtype in DType::iter() {
        // All the patterns of a narrow type. Of a wide one, a sample, and the edges of its top bits.
        let spread = (0..1 << dtype.bits().min(16)).map(|n: u64| n.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let edges = (0..1 << 12).map(|top: u64| top << dtype.bits().saturating_sub(12)).chain([u64::MAX]);
        let elements = spread.chain(edges).map(|bits| Scalar::from_bits(bits, dtype)).collect_vec();
        let tensor = Tensor::new(TensorType::new(dtype, &[elements.len()]), elements);
        let mut graph = Graph::default();
        graph.push(Op::Constant(tensor), &[], Source::default()).unwrap();
        assert!(parse("constant.fwir", &print(&graph)).unwrap() == graph, "{dtype}");
    }
}

#[test]
fn any_name_parses_back_and_prints_harmlessly() {
    let name = "a \"b\" \\u{41} 'c' // 层\n\r\u{1b}[2J\u{202e}";
    let mut graph = Graph::default();
    graph.parameter(name, Role::Input, TensorType::scalar(DType::F32), Source::new(name)).unwrap();
    assert_parses_back(&graph);
    assert!(print(&graph).contains(r#""a \"b\" \\u{41} 'c' // 层\u{a}\u{d}\u{1b}[2J\u{202e}""#));
}

#[test]
fn a_file_cut_short_is_refused() {
    let last_line = EVERY_OP.rfind("\nreturn").unwrap();
    for end in (0..last_line).filter(|&end| EVERY_OP.is_char_boundary(end)) {
        assert!(parse("cut.fwir", &EVERY_OP[..end]).is_err(), "cut at {end}");
    }
}

#[test]
fn deep_nesting_is_refused() {
    for opening in ["[", "{ %0 = loop body="] {
        let text = format!("fwir 1 %0 = loop body={}", opening.repeat(100_000));
        assert!(parse("deep.fwir", &text).unwrap_err().message.contains("limit"));
    }
}

/// Each paragraph of the file is a program with one fault.
#[test]
fn errors() {
    let text = include_str!("errors.txt").replace("\r\n", "\n");
    let shown = text.split("\n\n").map(|program| parse("bad.fwir", program).expect_err(program)).join("\n\n");
    insta::assert_snapshot!(shown);
}

#[test]
fn a_count_of_trips_is_kept_only_if_the_condition_bears_it_out() {
    let read = |start: &str, trips: u64| {
        let text = format!(
            r#"fwir 1
            %0 = {start} : bool[]
            %1 = loop(%0) trips={trips} condition={{
              %0 = input name="go" : bool[]
              return %0
            }} body={{
              %0 = weight name="go" : bool[]
              %1 = not(%0) : bool[]
              return %1
            }} : bool[]
            return %1"#
        );
        let graph = parse("loop.fwir", &text).map_err(|error| error.message)?;
        let Op::Loop { trips, body, .. } = &graph[graph.outputs()[0].value].op else { panic!("no loop in {text}") };
        assert_eq!(body.parameters()[0].role, Role::Input, "a value that changes is no weight");
        Ok::<_, String>(*trips)
    };
    assert_eq!(read("constant value=true", 1), Ok(Some(1)));
    assert_eq!(read("constant value=true", 2).unwrap_err(), "the loop says `trips=2`, but its condition gives 1");
    assert_eq!(read("input name=\"go\"", 2), Ok(None));
}
