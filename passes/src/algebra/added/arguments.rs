//! Searches for arguments at which a rule can be built, before any program is known.
//!
//! The search starts from cubes of each rank. It then changes one thing at a time, from each attempt that got further
//! than others or failed in a new way, so that it works through a rule's demands in the order in which they arise.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use fusewright_graph::{DType, Role, TensorType};
use indexmap::IndexSet;
use itertools::{Itertools, chain};
use rustc_hash::FxHashMap;

use super::equation::{Attempt, Score, Stage};
use super::function::Function;
use super::neighbours::Neighbours;
use super::schema::{Argument, RuleSchema, Sort};

/// The likeliest first.
pub(super) const DTYPES: [DType; 6] = [DType::F32, DType::I32, DType::Bool, DType::BF16, DType::F16, DType::I8];
pub(super) const RANKS: [usize; 5] = [2, 3, 4, 1, 5];
pub(super) const EXTENT: usize = 4;

/// How many attempts that failed in one way are searched from.
const ALIKE: usize = 2;

/// The most of a rule's own numbers that are tried as extents, and of its named extents that are changed alone.
pub(super) const NUMBERS: usize = 8;

/// Which of an attempt's neighbours to try. The near ones of every attempt come before any far one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    Near,
    Far,
}

pub(super) struct Search<'a> {
    rule: &'a dyn RuleSchema,
    /// Whether only extents and integers may change.
    keeps_form: bool,
    /// Those that the rule mentions, and their products.
    numbers: Vec<usize>,
    /// All the arguments so far, in order.
    pub tried: IndexSet<Vec<Argument>>,
    /// By each way to fail, how often it was met.
    failures: FxHashMap<(Score, bool, String), usize>,
    /// Positions in `tried` to search from: the new ways to fail first, and the furthest among them.
    pending: BTreeSet<(Reach, usize, Reverse<Score>, usize)>,
    /// By stage, the attempt that came furthest.
    pub furthest: BTreeMap<Stage, (Vec<Argument>, Attempt)>,
}

impl<'a> Search<'a> {
    pub fn new(rule: &'a dyn RuleSchema, keeps_form: bool) -> Self {
        let own = rule.bounds().into_iter().filter(|it| (2..1 << 20).contains(it)).sorted().rev().dedup().take(NUMBERS);
        let own = own.collect_vec();
        let products = own.iter().tuple_combinations().map(|(a, b)| a * b);
        let numbers =
            chain!(own.iter().copied(), products, own.iter().map(|it| 2 * it)).unique().take(2 * NUMBERS).collect();
        let (tried, failures, pending, furthest) = Default::default();
        Self { rule, keeps_form, numbers, tried, failures, pending, furthest }
    }

    /// Tries arguments, unless it has done so before.
    pub fn visit(&mut self, arguments: &[Argument]) -> Option<Stage> {
        let (position, true) = self.tried.insert_full(arguments.to_vec()) else { return None };
        let attempt = Attempt::new(self.rule, arguments);
        let (stage, score) = (attempt.stage, attempt.score());
        let earlier = self.failures.entry((score, attempt.has_unlike_ranks(), wording(&attempt))).or_default();
        if *earlier < ALIKE {
            self.pending.extend([Reach::Near, Reach::Far].map(|reach| (reach, *earlier, Reverse(score), position)));
        }
        *earlier += 1;
        if self.furthest.get(&stage).is_none_or(|(_, other)| other.score() < score) {
            self.furthest.insert(stage, (arguments.to_vec(), attempt));
        }
        Some(stage)
    }

    /// Goes on from what it has visited, until the rule is built anew or it has tried `most` arguments in all.
    pub fn run(&mut self, most: impl Fn(&Self) -> usize) -> Option<Vec<Argument>> {
        while let Some(&next @ (reach, .., position)) = self.pending.first() {
            let mut all = Neighbours { rule: self.rule, from: &self.tried[position], list: Vec::new() };
            match reach {
                Reach::Near => all.near(self.keeps_form),
                Reach::Far => all.far(self.keeps_form, &self.numbers),
            }
            for arguments in all.list {
                if self.tried.len() >= most(self) {
                    return None;
                } else if self.visit(&arguments) == Some(Stage::Built) {
                    return Some(arguments);
                }
            }
            self.pending.remove(&next);
        }
        None
    }
}

/// Arguments of one rank and type, with one extent throughout, but for what the rule declares.
pub(super) fn cubes(rule: &dyn RuleSchema, dtype: DType, rank: usize) -> Vec<Argument> {
    let argument = |(variable, (_, sort))| match sort {
        Sort::Tensor => Argument::Tensor(TensorType::new(dtype, &vec![EXTENT; rank]), Role::Input),
        Sort::Axis => Argument::Axis(0),
        Sort::Axes => Argument::Axes((1..rank).chain([0]).collect()),
        Sort::Integer => Argument::Integer(1),
        // As many elements as a cube has, in another shape.
        Sort::Shape => Argument::Shape([2, EXTENT.pow(rank as u32) / 2].into_iter().collect()),
        Sort::Function(arity) => Argument::Function(Function::sample(arity, variable)),
    };
    let mut arguments = rule.variables().into_iter().enumerate().map(argument).collect_vec();
    rule.declare(&mut arguments, rank - 1, &|_| EXTENT);
    arguments
}

/// The values of the same sort that an axis or a list of axes could have, in tensors of up to this rank.
pub(super) fn other_axes(argument: &Argument, rank: usize) -> Vec<Argument> {
    match argument {
        Argument::Axis(_) => (0..rank).map(Argument::Axis).collect(),
        Argument::Axes(_) => {
            let lists = chain!((0..rank).permutations(rank).skip(1).take(5), (0..rank).powerset().skip(1).take(7));
            lists.map(|axes| Argument::Axes(axes.into())).collect()
        }
        _ => Vec::new(),
    }
}

/// The arguments with another value for each extent that the rule names, in several orders and with several divisors.
pub(super) fn declared_unequal(rule: &dyn RuleSchema, from: &[Argument]) -> impl Iterator<Item = Vec<Argument>> {
    let leading = leading_axes(rule, from);
    chain!([1; 16], [2; 6], [EXTENT; 6], [64; 2]).zip(0..).map(move |(factor, seed)| {
        let (mut small, mut arguments) = ([3, 5, 7, 6, 2, 4, 9, 8], from.to_vec());
        if seed > 0 {
            fastrand::Rng::with_seed(seed).shuffle(&mut small);
        }
        rule.declare(&mut arguments, leading, &|name| factor * small.get(name).copied().unwrap_or(name + 2));
        arguments
    })
}

/// The arguments with one value for every extent that the rule names.
pub(super) fn declared_equal(rule: &dyn RuleSchema, from: &[Argument], extent: usize) -> Vec<Argument> {
    let mut arguments = from.to_vec();
    rule.declare(&mut arguments, leading_axes(rule, from), &|_| extent);
    arguments
}

/// The number of leading axes with which the rule declares these ranks.
pub(super) fn leading_axes(rule: &dyn RuleSchema, arguments: &[Argument]) -> usize {
    let gives_ranks = |&leading: &usize| {
        let mut declared = arguments.to_vec();
        rule.declare(&mut declared, leading, &|_| EXTENT);
        declared.iter().zip(arguments).all(|(a, b)| a.extents().len() == b.extents().len())
    };
    (0..RANKS.len()).find(gives_ranks).unwrap_or(1)
}

/// An attempt's error without its numbers and types, which tells one demand of a rule from another.
fn wording(attempt: &Attempt) -> String {
    let message = attempt.error.as_ref().map(ToString::to_string).unwrap_or_default();
    let words = message.lines().take(1).flat_map(|line| line.split(|it: char| !it.is_alphanumeric()));
    words.filter(|word| word.chars().all(char::is_alphabetic) && *word != "bool").collect()
}
