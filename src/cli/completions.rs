//! `fusewright completions`

use std::env;
use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use clap::{Arg, Args, CommandFactory};
use clap_complete::Shell;

use super::{Command, help};
use crate::Registry;

/// Prints the script that completes commands, options and chips in a shell
#[derive(Args)]
#[command(after_help = help::examples(&["completions bash > fusewright.bash", "completions zsh > _fusewright"]))]
pub struct Completions {
    /// The shell that will read it
    shell: Shell,
}

impl Completions {
    /// The script is for the name under which this program was run, since it may be an outside crate's.
    pub fn execute(self, registry: &Registry) -> String {
        let path = PathBuf::from(env::args_os().next().unwrap_or_default());
        let name = path.file_stem().and_then(|name| name.to_str()).filter(|name| is_word(name));
        // Clap takes only static texts, and a process completes once.
        let chips = registry.chip_names().filter(|chip| is_word(chip)).map(|chip| &*chip.to_owned().leak());
        let chips = PossibleValuesParser::new(chips);
        let with_chips =
            |arg: Arg| if arg.get_long() == Some("target") { arg.value_parser(chips.clone()) } else { arg };
        let mut commands = Command::command().mut_subcommands(|command| command.mut_args(with_chips));
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut commands, name.unwrap_or("fusewright"), &mut script);
        String::from_utf8_lossy(&script).into_owned()
    }
}

/// Whether every shell takes it as it stands.
fn is_word(text: &str) -> bool {
    let is_plain = |part: &str| !part.is_empty() && part.chars().all(|it| it.is_ascii_alphanumeric());
    text.split(['-', '_', '.']).all(is_plain)
}
