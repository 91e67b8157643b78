//! Finds the kernels that a user means by a name, a line or a node.

use std::path::Path;

use fusewright_lang::nearest;
use itertools::Itertools;

use crate::Fault;
use crate::report::{Kernel, place};

/// The most names or lines that a message lists.
const LISTED: usize = 5;

/// The positions of the kernels that `subject` means, of which there is at least one.
///
/// A kernel's name beats a node's, and either a line. A line with no file is in the model's own, if a kernel's is.
pub(super) fn find(subject: &str, kernels: &[Kernel], model: &Path) -> Result<Vec<usize>, Fault> {
    let is_in_model = |(file, _): (&str, usize)| is_same_file(file, model);
    let sources = || kernels.iter().flat_map(|kernel| &kernel.sources).map(String::as_str).unique();
    let own_file = sources().filter_map(place).any(is_in_model).then_some(model);
    let wanted = match subject.parse::<usize>() {
        Ok(line) => Some((own_file, line)),
        Err(_) => place(subject).map(|(file, line)| (Some(Path::new(file)), line)),
    };
    let distance = |source: &str| {
        let ((wanted_file, wanted_line), (file, line)) = (wanted?, place(source)?);
        wanted_file.is_none_or(|wanted| is_same_file(file, wanted)).then(|| line.abs_diff(wanted_line))
    };
    let tests: [&dyn Fn(&Kernel) -> bool; 3] = [
        &|kernel| kernel.name == subject,
        &|kernel| kernel.sources.iter().any(|source| source == subject),
        &|kernel| kernel.sources.iter().any(|source| distance(source) == Some(0)),
    ];
    if let Some(found) = tests.iter().map(|test| kernels.iter().positions(test).collect_vec()).find(|it| !it.is_empty())
    {
        return Ok(found);
    }

    let lines = sources().filter_map(|source| Some((distance(source)?, source))).sorted().take(LISTED);
    let (lines, names) = (lines.map(|(_, source)| source).join(", "), || kernels.iter().map(|it| it.name.as_str()));
    let remedy = if kernels.is_empty() {
        "the program has no kernel".to_owned()
    } else if !lines.is_empty() {
        format!("a line has none if its work is free, folded away or done at load; the nearest with one are {lines}")
    } else if let Some(near) = nearest(subject, names().chain(sources())).filter(|_| wanted.is_none()) {
        format!("did you mean `{near}`? `compile --all` names every kernel, under the same options")
    } else {
        let examples = names().take(LISTED).chain(sources().take(LISTED)).join(", ");
        format!("`compile --all` lists the kernels and their sources, such as {examples}")
    };
    Err(Fault::NoKernel { subject: subject.to_owned(), remedy })
}

/// Either may leave out folders at the start.
fn is_same_file(source: &str, path: &Path) -> bool {
    path.ends_with(source) || Path::new(source).ends_with(path)
}
