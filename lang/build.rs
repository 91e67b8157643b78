//! Generates a parser from each grammar under `src`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Watching the folder also catches a new grammar. LALRPOP skips those that have not changed.
    println!("cargo::rerun-if-changed=src");
    lalrpop::Configuration::new().use_cargo_dir_conventions().process()
}
