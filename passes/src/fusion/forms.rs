//! Chooses among the forms of a site by the kernels that each allows.
//!
//! Every form fills the same e-graph, and values that the algebra has proved equal share their classes. One extraction
//! then takes each stored value from the form that makes it most cheaply, with its fusion and layouts.

use egg::Id as Class;
use fusewright_graph::{Dims, Id};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::egraph::{EGraph, Head, Kernels, Member};
use super::pick::Pick;
use super::price_list::{PriceList, SCORE_UNITS};
use super::record::{KernelGraph, KernelNode};
use super::search::search;
use super::select::Flattened;
use super::with_pricer;
use crate::algebra::{Form, Verdict};
use crate::canonicalise::hoist_following;
use crate::extract::{REFUSED, Score, extract};
use crate::program::Order;
use crate::storage::{self, Storage};
use crate::{Fusion, Options, Pass, Stop};

/// A kernel that the written form lacks must win by one part in this many.
const TIE: Score = 200;

/// What is kept of a member once its form has been searched.
struct Priced {
    form: usize,
    /// The site's numbers for what it stores. Canonicalisation may have found several values to be one.
    values: Vec<usize>,
    /// A kernel that no extraction has come near has only an estimate, and is not considered again.
    score: Score,
}

/// The first form is the written one. They all have the same outputs.
pub(crate) fn choose_forms(forms: &[Form], options: &Options, prices: &mut PriceList) -> Verdict {
    let timer = prices.statistics.start();
    let (mut egraph, mut members, mut priced) = (EGraph::default(), Vec::<Member>::new(), Vec::<Priced>::new());
    // By a value's number, its axis order, and whether the class is the native one.
    let mut equal: FxHashMap<(usize, Dims, bool), Class> = FxHashMap::default();
    let (mut unions, mut outputs, mut described, mut written) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for (number, form) in forms.iter().enumerate() {
        let mut values = form.values.clone();
        let hoisted = hoist_following(&form.graph, &mut values);
        let floats = storage::for_all_floats(&options.retypes);
        let stored = storage::after_hoisting(&hoisted, storage::or_usual(&form.graph, &form.stored, floats));
        let (graph, numbers) = (&hoisted.run, values.iter().zip(0..).filter_map(|(id, value)| Some(((*id)?, value))));
        let numbers: Vec<(Id, usize)> = numbers.collect();
        let open = numbers.iter().filter(|(_, value)| form.open.contains(value)).map(|(id, _)| *id).collect_vec();
        let storage = Storage::new(graph, &stored, floats);
        with_pricer(graph, &storage, &open, Fusion::Saturate, options, prices, |pricer, switches| {
            let mut kernels = Kernels::new(&mut egraph, pricer, number);
            let (roots, selection) = search(&mut kernels, Fusion::Saturate, options, switches, false);
            outputs.push(roots);
            for (&(id, value), order) in numbers.iter().cartesian_product([Order::Written, Order::Preferred]) {
                for (classes, is_native) in [(&kernels.native, true), (&kernels.available, false)] {
                    if let Some(class) = classes[id.index()][order as usize] {
                        let key = (value, kernels.pricer.layouts.layout(id, order).order, is_native);
                        unions.push([*equal.entry(key).or_insert(class), class]);
                    }
                }
            }
            kernels.members.iter_mut().for_each(|member| member.subsets = 0);
            selection.chosen.iter().for_each(|&member| kernels.members[member].subsets = 1 << number);
            let numbers = numbers.into_iter().into_group_map();
            for member in &kernels.members {
                let score = match &member.pick {
                    Some(Pick::Kernel(quote)) => kernels.pricer.searched(quote).unwrap_or(REFUSED),
                    Some(Pick::Other(op)) => kernels.pricer.score_of_step(*op),
                    None => 0,
                };
                written += if member.subsets == 1 { score } else { 0 };
                let stores = !matches!(member.term.head, Head::Use | Head::Relayout(_) | Head::Tuple(_));
                let values = numbers.get(&member.value).filter(|_| stores).cloned().unwrap_or_default();
                priced.push(Priced { form: number, values, score: score + if number > 0 { score / TIE } else { 0 } });
            }
            described.extend(
                kernels
                    .members
                    .iter()
                    .filter(|_| options.keeps_egraphs)
                    .map(|it| KernelNode::of(it, number, kernels.pricer)),
            );
            members.append(&mut kernels.members);
        });
    }
    unions.extend(outputs.iter().flat_map(|roots| roots.iter().zip(&outputs[0]).map(|(&a, &b)| [b, a])));
    unions.into_iter().for_each(|[a, b]| _ = egraph.union(a, b));
    egraph.rebuild();

    let flattened = Flattened::new(&egraph, &members, &outputs[0]);
    let Flattened { choices, members: firsts } = &flattened;
    let mut scores = firsts.iter().map(|&member| priced[member].score).collect_vec();
    let (solution, _) = extract(choices, &mut scores, &(0..forms.len()).map(|form| 1 << form).collect_vec());
    prices.statistics.searched(Pass::Fuse, firsts.len(), choices.class_count(), Stop::Saturated);
    if options.keeps_egraphs {
        let chosen = solution.live_nodes().map(|node| firsts[node]).collect_vec();
        prices.statistics.egraphs.push(KernelGraph::new(&flattened, &described, &chosen));
    }
    prices.statistics.stop(timer, Pass::Fuse);
    let chosen = solution.live_nodes().map(|node| &priced[firsts[node]]);
    let makers = chosen.flat_map(|member| member.values.iter().map(|&value| (value, member.form))).collect();
    Verdict { makers, gain: (written - solution.cost(&scores)).max(0) as f64 / SCORE_UNITS }
}
