//! A cost model that wraps a built-in one and reuses its search: an H100 whose memory is encrypted, at a made-up toll
//! on each byte. This file is the whole command line, with that chip added.
//!
//! ```sh
//! cargo run --example wrapped_cost -- compare examples/mlp.fw -t h100,h100-sealed
//! cargo run --example wrapped_cost -- sweep examples/mlp.fw -t h100-sealed --set cipher_bytes_per_s=1e12..8e12
//! ```

use std::process::ExitCode;

use fusewright::target::units::BytesPerSecond;
use fusewright::target::{BuiltinModel, Correction, Cost, Count, Demand, Fields};
use fusewright::{Error, Registry};

/// Every other figure is the H100's. `calibrate` fits the new one, and leaves those.
const SEALED: &str = r#"
format = 1
name = "h100-sealed"
description = "An H100 with encrypted memory"
family = "sealed-gpu"
base = "h100"

cipher_bytes_per_s = { value = 8e12, range = [1e12, 30e12], assumed = "made up" }
"#;

struct Cipher(BytesPerSecond);

fn main() -> Result<ExitCode, Error> {
    Ok(fusewright::cli::main(registry()?))
}

fn registry() -> Result<Registry, Error> {
    let read = |fields: &mut Fields| {
        let cipher = Cipher(BytesPerSecond(fields.number("cipher_bytes_per_s", 1e6..=1e30)));
        BuiltinModel::gpu(fields).corrected(cipher)
    };
    Registry::default().with_family("sealed-gpu", read)?.with_chip(SEALED)
}

impl Correction for Cipher {
    fn launch(&self, cost: Cost, _: &Count) -> Cost {
        self.added_to(cost)
    }

    fn roofline(&self, cost: Cost, _: &Demand) -> Cost {
        self.added_to(cost)
    }

    fn caveats(&self) -> Vec<String> {
        vec!["the cipher overlaps with nothing".to_owned()]
    }
}

impl Cipher {
    /// What a cache serves is not in `dram_bytes`, so it is not deciphered again.
    fn added_to(&self, mut cost: Cost) -> Cost {
        let toll = cost.dram_bytes / self.0;
        cost.time.offchip += toll;
        cost.latency += toll;
        cost
    }
}

#[cfg(test)]
#[path = "../tests/common/outside.rs"]
mod outside;

#[cfg(test)]
mod tests {
    use super::outside::{fitted, json, number};
    use super::registry;

    /// Unfused, so that the kernels are the same on both chips, and find each other's results on chip.
    const DENSE: &str = "tests/cli/programs/dense.fw --fusion none";

    #[test]
    fn each_kernel_pays_once_for_what_does_not_stay_on_chip() {
        let [plain, sealed] = ["h100", "h100-sealed"].map(|it| json(registry(), &format!("compile {DENSE} -t {it}")));
        assert!(number(&sealed["kernels"][1]["kept_bytes"]) > 0.0);
        let toll = number(&sealed["latency_s"]) - number(&plain["latency_s"]);
        assert!((toll * 8e12 / number(&sealed["dram_bytes"]) - 1.0).abs() < 1e-3, "{toll}");
        assert!(number(&sealed["energy_j"]) > number(&plain["energy_j"]));
    }

    #[test]
    fn it_does_not_claim_the_measurements_of_its_base() {
        let report = json(registry(), &format!("compile {DENSE} -t h100-sealed"));
        assert_eq!(report["trust"]["latency"]["calibrated"], false);
        assert!(report["warnings"].to_string().contains("the cipher overlaps with nothing"));
    }

    #[test]
    fn a_sweep_varies_its_own_figures_and_those_of_its_base() {
        let axes = "--set cipher_bytes_per_s=1e11,1e13 --set launch_s=1e-6,9e-6";
        let sweep = json(registry(), &format!("sweep {DENSE} -t h100-sealed {axes}"));
        let latency = |row: usize| number(&sweep["rows"][row]["latency_s"]);
        assert!(latency(0) > latency(2) && latency(3) > latency(2));
    }

    #[test]
    fn explain_sees_the_correction() {
        let gain = |chip: &str| {
            let explained = json(registry(), &format!("explain examples/mlp.fw --dim batch=1 -t {chip}"));
            explained["doublings"][1]["gain"].as_f64()
        };
        assert!(gain("h100").is_some() && gain("h100-sealed --set cipher_bytes_per_s=1e9").is_none());
    }

    #[test]
    fn calibrate_recovers_the_toll() {
        let found = fitted(registry, "h100-sealed", "cipher_bytes_per_s", 3e12);
        assert!((found / 3e12 - 1.0).abs() < 0.1, "{found}");
    }
}
