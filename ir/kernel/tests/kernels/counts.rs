//! Counts that can be worked out by hand.

use fusewright_kernel::{Body, Count, Counter, ExecuteError, Layout, Memory, Plan, execute};

use crate::harness::fuse_all;

const MATMUL: &str = "fn main(a: f16[100, 60], b: f16[60, 80]) { return a @ b; }";

fn body(source: &str) -> Body {
    let body = fuse_all(source).1.unwrap().body;
    body.online().unwrap_or(body).skipping_masked_tiles()
}

/// The plan with these tiles on the first axes.
fn plan(body: &Body, tiles: &[usize], spread: usize) -> Plan {
    let mut plan = Plan::whole(body);
    plan.tiles[..tiles.len()].copy_from_slice(tiles);
    plan.spread = spread;
    plan
}

fn count(body: &Body, tiles: &[usize], spread: usize) -> Count {
    Counter::new(body).count(&plan(body, tiles, spread)).clone()
}

fn moved(count: &Count) -> Vec<u64> {
    count.transfers.iter().map(|transfer| transfer.elements.total).collect()
}

#[test]
fn each_block_of_a_product_reads_its_rows_and_columns() {
    let body = body(MATMUL);
    let count = count(&body, &[32, 32, 16], 2);
    assert_eq!(moved(&count), [3 * 6000, 4 * 4800, 8000]);
    assert_eq!((count.blocks, count.tiles, count.products[0].macs.total), (12, 48, 480_000));
    assert_eq!(count.footprint.total, 4 * 32 * 32 + 2 * 2 * 32 * 16);
    assert_eq!(body.io_bytes(), 2 * (6000 + 4800 + 8000));
}

#[test]
fn the_operand_of_the_outer_loop_stays_put() {
    assert_eq!(moved(&count(&body(MATMUL), &[32, 32], 0)), [6000, 4 * 4800, 8000]);
}

#[test]
fn halos_are_read_again_and_padding_is_not_read() {
    let body = body("fn main(x: f32[1, 1, 1000000000]) { return max_pool1d(x, 3, stride=1, padding=1); }");
    assert_eq!(moved(&count(&body, &[10], 1)), [12 * 100_000_000 - 2, 1_000_000_000]);
}

#[test]
fn a_causal_mask_skips_the_tiles_above_the_diagonal() {
    let body = body("fn main(x: f32[1 << 22, 1 << 22]) { return sum(tril(x), axis=1); }");
    assert_eq!(moved(&count(&body, &[64, 64], 1)), [65536 * 65537 / 2 * 64 * 64, 1 << 22]);
}

#[test]
fn a_long_band_is_counted_as_it_is_run() {
    let body = body(
        "fn main(x: f32[301, 301]) { let d = iota(301)[:, None] - iota(301); return sum(where((d >= 0) & (d < 70), x, 0), 1); }",
    );
    let mut memories: Vec<_> = body.buffers().iter().map(|buffer| Memory::zeroed(&buffer.ty, &buffer.layout)).collect();
    for tiles in [[1, 8], [4, 6], [7, 3], [16, 4], [3, 1]] {
        let (counted, count) =
            (execute(&body, &plan(&body, &tiles, 1), u64::MAX, &mut memories).unwrap(), count(&body, &tiles, 1));
        assert_eq!((counted.tile_bytes, counted.tiles), (count.tile_bytes(), count.tiles), "{tiles:?}");
        assert!(count.transfers[0].elements.total < 301 * 100);
    }
}

#[test]
fn slices_gathers_and_updates_count_what_they_touch() {
    let io = |statements| {
        let source =
            format!("fn main(x: f32[1000, 8], ids: i32[5], row: f32[1, 8], at: i32) {{ return {statements}; }}");
        body(&source).io_bytes() / 4
    };
    assert_eq!([io("x[10:20]"), io("embedding(ids, x)"), io("update(x, row, [at, 0])")], [160, 85, 17]);
}

#[test]
fn a_layout_decides_what_is_contiguous() {
    let body = body(MATMUL);
    let runs =
        |body: &Body| count(body, &[32, 80, 16], 2).transfers.iter().map(|it| it.contiguity.run).collect::<Vec<_>>();
    assert_eq!(runs(&body), [16, 16 * 80, 32 * 80]);
    let column_major = Layout { order: [1, 0][..].into(), tile: None };
    assert_eq!(runs(&body.with_layouts(vec![column_major; 3])), [32, 16, 32]);
}

#[test]
fn the_executor_holds_no_more_than_it_is_allowed() {
    let body = body(MATMUL);
    let mut memories: Vec<_> = body.buffers().iter().map(|buffer| Memory::zeroed(&buffer.ty, &buffer.layout)).collect();
    let outcome = execute(&body, &plan(&body, &[32, 32, 16], 2), 6143, &mut memories);
    assert_eq!(outcome, Err(ExecuteError::Overflow { held: 6144, capacity: 6143 }));
}
