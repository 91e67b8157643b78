//! What an outside crate adds to the compiler.

use std::path::{self, Path};

use fusewright_targets::{ChipError, Family, Fault, Fields};

use crate::file::{self, Kind, Wanted};
use crate::{Chip, Diagnostic, Options, Result, Rules, Target, host};

/// The built-in families, chips and rules, and those of the caller. `cli::main` makes a whole command line of one.
///
/// ```
/// use fusewright::Registry;
///
/// let file = "format = 1
/// name = 'h100-pcie'
/// description = 'An H100 with slower memory'
/// base = 'h100'
/// dram.bandwidth_bytes_per_s = 2e12";
/// let registry = Registry::default().with_chip(file)?;
/// assert_eq!(registry.chip("H100-PCIe", &[])?.family().name(), "gpu");
/// # Ok::<(), fusewright::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Registry {
    families: Vec<Family>,
    chips: Vec<Chip>,
    rules: Rules,
}

/// A built-in chip by name, or the user's own from a TOML file, with some fields overridden as `(key, value)`.
pub fn load_chip(name_or_path: &str, overrides: &[(String, String)]) -> Result<Chip> {
    Registry::default().chip(name_or_path, overrides)
}

impl Registry {
    /// Adds a family, which a chip file may then name. `read` makes a model of the file's figures.
    pub fn with_family<T: Target + 'static>(
        mut self,
        name: &str,
        read: impl Fn(&mut Fields) -> T + Send + Sync + 'static,
    ) -> Result<Self> {
        refuse_namesake("family", name, Family::builtin().iter().chain(&self.families).map(Family::name))?;
        self.families.push(Family::new(name, read));
        Ok(self)
    }

    /// Adds the chip that a TOML text describes, under the name that it gives. Its family must be known by now.
    pub fn with_chip(mut self, text: &str) -> Result<Self> {
        let chip = Chip::parse_with(&self.families, "the registered chip", text, &[])?;
        refuse_namesake("chip", &Chip::standard_name(chip.name()), self.chip_names().chain(["all"]))?;
        self.chips.push(chip);
        Ok(self)
    }

    /// Makes these the rules of every compilation. A command's own options add to them, and switch them off.
    pub fn with_rules(self, rules: Rules) -> Self {
        Self { rules, ..self }
    }

    /// The default options, with those rules.
    pub fn options(&self) -> Options {
        let mut options = Options::default();
        options.rules = self.rules.clone();
        options
    }

    /// As [`load_chip`], among these chips and families too.
    pub fn chip(&self, name_or_path: &str, overrides: &[(String, String)]) -> Result<Chip> {
        let path = Path::new(name_or_path);
        let parse = |text: &str| Ok(Chip::parse_with(&self.families, name_or_path, text, overrides)?);
        let read = || file::parse_text(path, Wanted("a chip file", &[Kind::Chip]), parse);
        if file::has_extension(path, "toml") || name_or_path.contains(path::is_separator) {
            return read();
        }
        match self.chip_text(name_or_path) {
            Err(_) if path.is_file() || file::is_stream(path) => read(),
            known => parse(known?),
        }
    }

    /// The built-in chips, then those that were added.
    pub fn chip_names(&self) -> impl Iterator<Item = &str> + Clone {
        Chip::builtin_names().map(|name| -> &str { name }).chain(self.chips.iter().map(Chip::name))
    }

    /// The families that were added.
    #[cfg(feature = "cli")]
    pub(crate) fn families(&self) -> &[Family] {
        &self.families
    }

    /// The file of a chip, under any of its [names](Chip::standard_name).
    pub(crate) fn chip_text(&self, name: &str) -> Result<&str, ChipError> {
        let own = self.chips.iter().find(|chip| chip.name().to_lowercase() == name.to_lowercase());
        let builtin =
            || if name.eq_ignore_ascii_case(host::NAME) { Ok(host::text()) } else { Chip::builtin_text(name) };
        match own.map_or_else(builtin, |chip| Ok(chip.text())) {
            Err(error) if matches!(*error.fault, Fault::UnknownChip { .. }) => {
                Err(ChipError::unknown_chip(name, self.chip_names().chain([host::NAME])))
            }
            found => found,
        }
    }
}

fn refuse_namesake<'a>(noun: &str, name: &str, mut known: impl Iterator<Item = &'a str>) -> Result<()> {
    if known.any(|known| known.eq_ignore_ascii_case(name)) {
        let refusal = Diagnostic::new(format!("the name `{name}` is taken"));
        return Err(refusal.help(format!("give the {noun} a name of its own")).into());
    }
    Ok(())
}
