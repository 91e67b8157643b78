//! Cuts out the places where a program's forms differ, so that a chip can judge each by its kernels.
//!
//! A *site* is a connected set of values that differ, with the ops around them that could share their kernels: as far
//! as the next product in each direction. Equal sites, as in repeated layers, are judged once.

use std::collections::hash_map::Entry;

use fusewright_graph::{DType, Graph, Id, Op, Role, Source};
use indexmap::IndexSet;
use itertools::Itertools;
use petgraph::unionfind::UnionFind;
use rustc_hash::{FxHashMap, FxHashSet};

use super::egraph::Head;
use super::forms::Forms;
use super::problem::Problem;
use super::whole::Whole;
use crate::canonicalise::Known;
use crate::extract::Solution;

/// The most ops on a path from a site's edge to where its forms differ.
const MARGIN: usize = 16;

/// A shared value with a reader so many ops later, such as a residual, will be stored. A site ends there.
const FAR: usize = 32;

/// One way to compute a site. The site numbers its values, and equal values of two forms have one number.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Form {
    pub graph: Graph,
    /// By number, the value's node, if this form has it.
    pub values: Vec<Option<Id>>,
    /// By parameter, the type that it is stored in, if it is one of the program's.
    pub stored: Vec<Option<DType>>,
    /// The inputs and outputs whose layout the rest of the program has yet to choose.
    pub open: Vec<usize>,
}

/// How best to compute a site.
#[derive(Clone, Default)]
pub(crate) struct Verdict {
    /// For each value that is stored, its number and the form that makes it.
    pub makers: Vec<(usize, usize)>,
    /// What that saves over the written form, in the units of a request's score.
    pub gain: f64,
}

struct Sites<'a> {
    whole: &'a Whole<'a>,
    problem: &'a Problem,
    written: &'a Solution<'a>,
    /// The type of each of the program's parameters. A region has none.
    stored: &'a [DType],
    /// By class.
    is_at_run: Vec<bool>,
    readers: Vec<Vec<usize>>,
}

/// The solution that takes each site as `judge` says. The first of the `solutions` is the written one.
pub(super) fn decide<'a>(
    whole: &'a Whole,
    forms: &'a Forms,
    solutions: &'a [Solution<'a>],
    stored: &'a [DType],
    judge: &mut dyn FnMut(Vec<Form>) -> Verdict,
) -> Solution<'a> {
    let (problem, written) = (&forms.problem, &solutions[0]);
    let sites = Sites::new(whole, problem, written, stored);
    let mut chosen = written.clone();
    // Work at load is no part of any site, and takes its leading form.
    let at_load = solutions[1].in_order().into_iter().filter(|&node| !sites.is_at_run[problem.choices.class_of(node)]);
    at_load
        .filter(|&node| !written.is_live(node))
        .for_each(|node| _ = chosen.force(&[node], &forms.costs, |_, _| true));

    for site in sites.connected(solutions) {
        let inside: FxHashSet<usize> = site.iter().copied().collect();
        let distinct =
            solutions.iter().unique_by(|it| site.iter().map(|&class| it.node(class)).collect_vec()).collect_vec();
        let is_output = |&class: &usize| sites.readers[class].iter().any(|reader| !inside.contains(reader));
        let (outputs, mut numbers) = (site.iter().copied().filter(is_output).collect_vec(), IndexSet::new());
        let cut: Option<Vec<_>> = distinct.iter().map(|it| sites.cut(it, &inside, &outputs, &mut numbers)).collect();
        let Some(cut) = cut else { continue };
        let mut makers: FxHashMap<usize, usize> =
            judge(cut).makers.into_iter().map(|(it, form)| (numbers[it], form)).collect();
        let (mut seen, mut nodes) = (FxHashSet::default(), Vec::new());
        for &output in &outputs {
            nodes.extend(problem.below(output, |class| {
                let form = makers.get(&class).copied().unwrap_or(0);
                let node = (inside.contains(&class) && seen.insert(class)).then(|| distinct[form].pick(class))?;
                // What a kernel computes for itself comes from the kernel's own form.
                problem.choices.children(node).for_each(|child| _ = makers.entry(child).or_insert(form));
                Some(node)
            }));
        }
        chosen.force(&nodes, &forms.costs, |_, _| true);
    }
    chosen
}

impl<'a> Sites<'a> {
    fn new(whole: &'a Whole, problem: &'a Problem, written: &'a Solution, stored: &'a [DType]) -> Self {
        let (g, choices) = (&whole.egraph, &problem.choices);
        let (mut is_at_run, mut readers) = (Vec::new(), vec![Vec::new(); choices.class_count()]);
        for class in 0..choices.class_count() {
            // A rule may have shown a value to be constant, and it is still computed in each run as written.
            let node = written.pick(class);
            let reads_input = choices.children(node).any(|child| is_at_run.get(child) == Some(&true));
            is_at_run.push(reads_input || g.facts(problem.age(node).into()).known == Known::AtRun);
            choices.children(node).filter(|_| written.is_live(node)).for_each(|child| readers[child].push(class));
        }
        choices.roots.iter().for_each(|&root| readers[root].push(usize::MAX));
        Self { whole, problem, written, stored, is_at_run, readers }
    }

    /// The classes of each site, in order.
    fn connected(&self, solutions: &[Solution]) -> Vec<Vec<usize>> {
        let choices = &self.problem.choices;
        let may_join =
            |&class: &usize| class != usize::MAX && self.is_at_run[class] && self.op(self.written, class).is_some();
        let differs = |&class: &usize| !solutions.iter().map(|it| it.node(class)).all_equal();
        let changed = (0..choices.class_count()).filter(differs).filter(may_join).collect_vec();
        let children =
            |class: usize| solutions.iter().filter_map(move |it| it.node(class)).flat_map(|it| choices.children(it));
        let is_stored =
            |class: usize| self.readers[class].len() > 1 && self.readers[class].iter().any(|&it| it > class + FAR);
        let later = |class: usize| if is_stored(class) { Vec::new() } else { self.readers[class].clone() };
        let earlier = |class: usize| children(class).filter(|&child| !is_stored(child)).collect_vec();
        let mut inside: FxHashSet<usize> = changed.iter().copied().collect();
        for neighbours in [&later as &dyn Fn(usize) -> Vec<usize>, &earlier] {
            let (mut frontier, mut seen) = (changed.clone(), FxHashSet::from_iter(changed.iter().copied()));
            for _ in 0..MARGIN {
                frontier =
                    frontier.into_iter().flat_map(neighbours).filter(may_join).filter(|&it| seen.insert(it)).collect();
                frontier.retain(|&class| !self.op(self.written, class).is_some_and(Op::is_product));
            }
            inside.extend(seen);
        }
        let (classes, mut sites) =
            (inside.iter().copied().sorted_unstable().collect_vec(), UnionFind::new(choices.class_count()));
        for &class in &classes {
            children(class).filter(|child| inside.contains(child)).for_each(|child| _ = sites.union(class, child));
        }
        let sites = classes.into_iter().into_group_map_by(|&class| sites.find(class));
        sites.into_values().sorted_unstable().collect()
    }

    /// A solution's form of a site. It computes its own views and weights, and reads all else that lies outside.
    fn cut(
        &self,
        solution: &Solution,
        inside: &FxHashSet<usize>,
        outputs: &[usize],
        numbers: &mut IndexSet<usize>,
    ) -> Option<Form> {
        let (problem, mut form, mut built) = (self.problem, Form::default(), FxHashMap::<usize, Id>::default());
        let own_op = |class: usize| {
            let is_view = |op: &Op| matches!(op, Op::Broadcast { .. } | Op::Reshape(_));
            self.op(solution, class).filter(|op| inside.contains(&class) || !self.is_at_run[class] || is_view(op))
        };
        let mut seen = FxHashSet::default();
        for &output in outputs {
            for node in problem
                .below(output, |class| (own_op(class).is_some() && seen.insert(class)).then(|| solution.pick(class)))
            {
                let mut operands = Vec::new();
                for child in problem.choices.children(node) {
                    operands.push(match built.entry(child) {
                        Entry::Occupied(known) => *known.get(),
                        Entry::Vacant(new) => *new.insert(self.declare(&mut form, solution, child, numbers)?),
                    });
                }
                let class = problem.choices.class_of(node);
                built.insert(class, form.graph.push(own_op(class)?.clone(), &operands, Source::default()).ok()?);
                numbers.insert(class);
            }
            form.graph.output(*built.get(&output)?);
            form.open.extend(numbers.get_index_of(&output).filter(|_| !self.readers[output].contains(&usize::MAX)));
        }
        form.values = numbers.iter().map(|class| built.get(class).copied()).collect();
        Some(form)
    }

    fn declare(&self, form: &mut Form, solution: &Solution, class: usize, numbers: &mut IndexSet<usize>) -> Option<Id> {
        let (node, number) = (solution.pick(class), numbers.insert_full(class).0);
        let leaf = self.whole.leaf(self.problem.term(node)).map(|id| &self.whole.graph[id].op);
        form.stored.push(if let Some(&Op::Parameter(position)) = leaf {
            self.stored.get(position).copied()
        } else {
            None
        });
        form.open.extend(leaf.is_none().then_some(number));
        let ty = self.whole.egraph.ty(self.problem.age(node).into()).clone();
        form.graph
            .parameter("", if self.is_at_run[class] { Role::Input } else { Role::Weight }, ty, Source::default())
            .ok()
    }

    /// The op that a solution has for a class, unless it is a leaf.
    fn op(&self, solution: &Solution, class: usize) -> Option<&'a Op> {
        match self.whole.egraph.head(self.problem.term(solution.pick(class))) {
            Head::Op(op, _) => Some(op),
            Head::Leaf(..) => None,
        }
    }
}
