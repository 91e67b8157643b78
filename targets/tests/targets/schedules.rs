//! The schedule that each chip gives each program of the `kernels` directory.

use std::fmt::Write;

use fusewright_kernel::Launch;
use fusewright_targets::Chip;

use crate::harness::{MAINSTREAM, body, channels_last, schedule};

#[test]
fn kernels() {
    insta::glob!("kernels/*.fw", |path| {
        let source = std::fs::read_to_string(path).unwrap();
        let (body, mut report) = (body(&source, &[]), format!("{source}\n"));
        for name in MAINSTREAM {
            let chip = Chip::builtin(name).unwrap();
            schedule(&chip, &body).iter().for_each(|launch| describe(name, launch, &mut report));
            if source.contains("conv2d") {
                describe("  NHWC", &schedule(&chip, &channels_last(&body, &chip))[0], &mut report);
            }
        }
        insta::assert_snapshot!(report);
    });
}

fn describe(label: &str, launch: &Launch, report: &mut String) {
    let Launch { cost, mapping, .. } = launch;
    let (micros, watts) = (cost.latency.0 * 1e6, (cost.energy.total() / cost.latency).0);
    let (share, bound, tile) = (100.0 * (cost.floor / cost.latency), cost.bound, launch.plan.describe(&launch.body));
    let line =
        format!("{label:8} {micros:9.1} us {watts:5.1} W {share:3.0}% of roofline  {bound:7}  {tile:20} {mapping}");
    writeln!(report, "{}", line.trim_end()).unwrap();
    launch.warnings.iter().for_each(|warning| writeln!(report, "         warning: {warning}").unwrap());
}
