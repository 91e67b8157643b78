//! Fixes the tile, launch configuration, dataflow or layout of some kernels in a finished program, and searches them again.
//!
//! Fusion is over by then, so no kernel gains or loses an op, and every launch keeps the name that it had without pins.

mod launches;
mod layouts;
mod syntax;

use fusewright_kernel::{Request, Target};
use itertools::Itertools;
use wildmatch::WildMatch;

pub(crate) use self::syntax::Choice;
pub use self::syntax::Pin;
use crate::CompileError;
use crate::program::{Action, Program, Step, kernel_names};

/// The most names that a message lists.
const NAMED: usize = 6;

/// Why a pin does not hold for a kernel. The later variants came nearer to holding.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say it")]
pub enum Misfit {
    #[error("no kernel has such a name")]
    NoSuchKernel { known: String },
    #[error("`{kernel}` is not tiled")]
    Untiled { kernel: String },
    #[error("`{kernel}` has no product that the chip's arrays can run")]
    NoProduct { kernel: String },
    #[error("`{kernel}` is no grid on a GPU")]
    NoGrid { kernel: String },
    #[error("the order of the blocks of `{kernel}` is not modelled")]
    NoOrder { kernel: String },
    #[error("`{kernel}` only copies between the layouts of other kernels")]
    OnlyCopies { kernel: String },
    #[error("the tile of `{kernel}` has other axes")]
    TileAxes { kernel: String, present: String },
    #[error("the tensors of `{kernel}` have another number of axes")]
    LayoutAxes { kernel: String },
    #[error("`{kernel}` uses a tensor that is updated in place, computed twice, or pinned to another layout")]
    Immovable { kernel: String },
    #[error("{target} lacks that dataflow")]
    NoSuchDataflow { target: String, known: Vec<String> },
    #[error("`{kernel}` cannot run so: {reason}")]
    Refused { kernel: String, reason: String },
    #[error("`{kernel}` would need {needed} bytes on chip, and the chip has {capacity}")]
    TooLarge { kernel: String, needed: u64, capacity: u64 },
}

/// One pin on its way through a program.
struct Pinning<'a> {
    target: &'a dyn Target,
    request: &'a Request,
    pattern: WildMatch,
    is_glob: bool,
    /// The kernels that it holds for.
    held: Vec<String>,
    misfits: Vec<Misfit>,
}

/// Applies the pins, and returns sentences on what they hold for. Memory must be planned again afterwards.
///
/// Layouts go first, since they have their neighbours searched again, and then splits, which make the launches that
/// the rest are about. A name beats a glob, and a later pin an earlier.
pub(crate) fn apply(
    pins: &[Pin],
    program: &mut Program,
    target: &dyn Target,
    request: &Request,
) -> Result<Vec<String>, CompileError> {
    let mut next = 0;
    number(program, &mut next, true);
    let mut known = Vec::new();
    for_each_region(program, &mut |region| {
        known.extend(region.steps.iter().flat_map(|step| kernel_names(&region.graph, step)));
    });
    let rank = |pin: &&Pin| {
        (!matches!(pin.choice, Choice::Layout(_)), !matches!(pin.choice, Choice::Split(_)), !pin.is_glob())
    };
    let mut remarks = Vec::new();
    // A tuner's file has hundreds of pins by name, each of which holds or is an error.
    let named = pins.iter().filter(|pin| !pin.is_glob()).map(|pin| pin.kernels.clone()).collect_vec();
    let are_many = named.len() > NAMED;
    for pin in pins.iter().sorted_by_key(rank) {
        let (pattern, is_glob) = (WildMatch::new(&pin.kernels), pin.is_glob());
        let mut pinning = Pinning { target, request, pattern, is_glob, held: Vec::new(), misfits: Vec::new() };
        match &pin.choice {
            Choice::Layout(orders) => for_each_region(program, &mut |region| pinning.lay_out(region, orders)),
            Choice::Tile(tile) => pinning.tile(program, tile),
            &Choice::Persistent(is_so) => {
                pinning.grid(program, |it| it.persistent = Some(is_so), |it| it.is_persistent == is_so)
            }
            &Choice::Warps(warps) => pinning.grid(program, |it| it.warps = Some(warps), |it| it.warps == warps),
            &Choice::Stages(stages) => pinning.grid(program, |it| it.stages = Some(stages), |it| it.stages == stages),
            &Choice::Order(order) => pinning.order(program, order),
            &Choice::Split(parts) => pinning.split(program, parts),
            Choice::Dataflow(dataflow) => pinning.dataflow(program, dataflow),
        }
        if pinning.held.is_empty() {
            let nearest = pinning.misfits.into_iter().max();
            let misfit = nearest.unwrap_or_else(|| Misfit::NoSuchKernel { known: some_of(&known) });
            return Err(CompileError::Unpinnable { pin: pin.to_string(), misfit });
        }
        let others =
            (!pinning.misfits.is_empty()).then(|| format!("; it does not suit {} more", pinning.misfits.len()));
        if is_glob || !are_many {
            remarks.push(format!("`{pin}` pins {}{}", some_of(&pinning.held), others.unwrap_or_default()));
        }
    }
    if are_many {
        remarks.push(format!("{} pins hold for {}", named.len(), some_of(&named.into_iter().unique().collect_vec())));
    }
    number(program, &mut next, false);
    Ok(remarks)
}

impl Misfit {
    /// What the user can do about it.
    pub fn remedy(&self) -> String {
        match self {
            Self::NoSuchKernel { known } if known.is_empty() => "the program has no kernel".to_owned(),
            Self::NoSuchKernel { known } => format!("`compile --all` names them: {known}"),
            Self::TileAxes { present, .. } => format!("give as many sizes as in its present tile, `{present}`"),
            Self::LayoutAxes { .. } => "name each axis of its result once".to_owned(),
            Self::NoSuchDataflow { known, .. } if known.is_empty() => "it has no choice of dataflow".to_owned(),
            Self::NoSuchDataflow { known, .. } => format!("it has `{}`", known.join("`, `")),
            Self::TooLarge { .. } => "pin a smaller tile or fewer stages, or more warps".to_owned(),
            Self::NoGrid { .. } => "warps, stages and splits are pinned on a GPU, such as `h100`".to_owned(),
            Self::NoOrder { .. } => "it is pinned on a GPU, with `--backend triton`".to_owned(),
            Self::Refused { .. } => "pin another value".to_owned(),
            _ => "pin another kernel".to_owned(),
        }
    }
}

impl Pinning<'_> {
    /// The launches of a step that the pin names, each with its position. A glob passes over the second of a split,
    /// whose axes only look like the kernel's.
    fn matches(&mut self, program: &Program, step: &Step) -> Vec<(usize, String)> {
        let names = kernel_names(&program.graph, step).enumerate().filter(|(_, name)| self.pattern.matches(name));
        let mut names = names.filter(|&(position, _)| position == 0 || !self.is_glob).collect_vec();
        if matches!(step.action, Action::Routine(_) | Action::Exchange(_)) {
            self.misfits.extend(names.drain(..).map(|(_, kernel)| Misfit::Untiled { kernel }));
        }
        names
    }

    fn record(&mut self, kernel: String, outcome: Result<(), Misfit>) {
        match outcome {
            Ok(()) => self.held.push(kernel),
            Err(misfit) => self.misfits.push(misfit),
        }
    }
}

/// Numbers the launches that have no number yet, in the order of the report, which lists only regions that are costed.
pub(crate) fn number(program: &mut Program, next: &mut usize, only_listed: bool) {
    for step in &mut program.steps {
        while step.numbers.len() < step.action.launches() {
            step.numbers.push(std::mem::replace(next, *next + 1));
        }
        let costed = step.action.regions().into_iter().filter(|&(_, runs)| runs > 0);
        let listed = costed.map(|(region, _)| std::ptr::from_ref(region)).collect_vec();
        for region in step.action.regions_mut() {
            if !only_listed || listed.contains(&std::ptr::from_ref(region)) {
                number(region, next, only_listed);
            }
        }
    }
}

fn for_each_region(program: &mut Program, visit: &mut impl FnMut(&mut Program)) {
    visit(program);
    for region in program.steps.iter_mut().flat_map(|step| step.action.regions_mut()) {
        for_each_region(region, visit);
    }
}

fn some_of(names: &[String]) -> String {
    let rest = (names.len() > NAMED).then(|| format!("and {} more", names.len() - NAMED));
    names.iter().take(NAMED).chain(&rest).join(", ")
}
