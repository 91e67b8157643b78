//! Changes one extent of a rule's arguments, and with it those that the rule ties to it.
//!
//! A rule is a black box that builds its sides or fails, so the ties are found by trying: an extent that must follow
//! another, as an equal, a sum or a multiple, lets the rule get further when it does.

use itertools::{Itertools, iproduct};

use super::equation::{Attempt, Score, Stage};
use super::schema::{Argument, RuleSchema};

/// The most attempts spent on one set of arguments.
const ATTEMPTS: usize = 1_500;

/// Arguments at which a rule reaches some stage, as one list of numbers: their extents, then perhaps their integers.
pub(super) struct Extents<'a> {
    rule: &'a dyn RuleSchema,
    arguments: &'a [Argument],
    numbers: Vec<usize>,
    goal: Stage,
    attempts: usize,
}

/// New values for some positions.
type Change = Vec<(usize, usize)>;

impl<'a> Extents<'a> {
    pub fn new(rule: &'a dyn RuleSchema, arguments: &'a [Argument], goal: Stage, with_integers: bool) -> Self {
        let integers = arguments.iter().filter_map(|it| match *it {
            Argument::Integer(number) if with_integers => Some(number),
            _ => None,
        });
        let numbers = arguments.iter().flat_map(Argument::extents).copied().chain(integers).collect();
        Self { rule, arguments, numbers, goal, attempts: 0 }
    }

    /// The arguments with one number changed, if the others can follow.
    pub fn with(mut self, position: usize, number: usize) -> Option<Vec<Argument>> {
        self.set(position, number, true).then(|| self.arguments_at(&self.numbers))
    }

    /// The arguments with extents as unequal as the rule allows, but for those of the variables that are `settled`.
    pub fn unequal(self, settled: impl Fn(usize) -> bool) -> Vec<Argument> {
        const FRESH: [usize; 12] = [3, 5, 7, 6, 2, 9, 10, 11, 13, 14, 15, 17];
        let owners = self.arguments.iter().enumerate().flat_map(|(variable, it)| vec![variable; it.extents().len()]);
        let is_settled = owners.map(settled).collect_vec();
        self.change_each(|numbers, position| match (is_settled.get(position), numbers[position]) {
            (Some(true), _) => Vec::new(),
            (Some(false), old) => {
                let is_unused = |it: &usize| !numbers[..is_settled.len()].contains(it);
                // A multiple keeps whatever divides the extent.
                let multiples = [2, 3, 5].map(|factor| old.saturating_mul(factor)).into_iter().filter(is_unused);
                FRESH.into_iter().filter(is_unused).take(2).chain(multiples.take(1)).collect()
            }
            (None, old) => vec![old + 1 + (position - is_settled.len()) % 2, old + 1, 2 * old],
        })
    }

    /// The arguments with every extent above a bound, as far as the rule allows.
    pub fn above(self, bound: usize) -> Vec<Argument> {
        self.change_each(|numbers, position| match numbers[position] {
            old @ 1.. if old <= bound => vec![old * (2 * bound).div_ceil(old)],
            _ => Vec::new(),
        })
    }

    /// Gives each number that has not followed an earlier one the first of its `choices` that the rule admits.
    fn change_each(mut self, choices: impl Fn(&[usize], usize) -> Vec<usize>) -> Vec<Argument> {
        for (position, first) in self.numbers.clone().into_iter().enumerate() {
            if self.numbers[position] == first {
                let choices = choices(&self.numbers, position);
                // A number that can change alone is tied to no other, though some values may need one to follow.
                iproduct!([false, true], choices)
                    .any(|(others_follow, number)| self.set(position, number, others_follow));
            }
        }
        self.arguments_at(&self.numbers)
    }

    /// Changes one number, then perhaps others for as long as the rule gets further. It keeps them only if it reaches the goal.
    fn set(&mut self, position: usize, new: usize, others_follow: bool) -> bool {
        let (old, mut numbers) = (self.numbers[position], self.numbers.clone());
        numbers[position] = new;
        let mut score = self.score(&numbers);
        if !others_follow && score.0 < self.goal {
            return false;
        }
        while score.0 < self.goal {
            let unchanged = (0..numbers.len()).filter(|&other| numbers[other] == self.numbers[other]).collect_vec();
            let singles = unchanged.iter().flat_map(|&other| {
                let scaled = numbers[other].checked_mul(new).filter(|it| old > 0 && it % old == 0).map(|it| it / old);
                let shifted = (numbers[other] + new).checked_sub(old).filter(|&it| it > 0);
                shifted.into_iter().chain(scaled).dedup().map(move |number| vec![(other, number)])
            });
            // An op on three operands gets no further until two of them have followed.
            let equals = unchanged.iter().filter(|&&other| numbers[other] == old);
            let pairs = equals.tuple_combinations().map(|(&a, &b)| vec![(a, new), (b, new)]);
            let better = self.best(&numbers, singles, score).or_else(|| self.best(&numbers, pairs, score));
            let Some(better) = better else { return false };
            (numbers, score) = better;
        }
        self.numbers = numbers;
        true
    }

    /// The change that gets furthest, if any gets beyond `score`.
    fn best(
        &mut self,
        numbers: &[usize],
        changes: impl Iterator<Item = Change>,
        mut score: Score,
    ) -> Option<(Vec<usize>, Score)> {
        let mut best = None;
        for change in changes.take(ATTEMPTS.saturating_sub(self.attempts)) {
            let mut changed = numbers.to_vec();
            change.into_iter().for_each(|(position, number)| changed[position] = number);
            let reached = self.score(&changed);
            if reached > score {
                (best, score) = (Some(changed), reached);
            }
            if score.0 >= self.goal {
                break;
            }
        }
        Some((best?, score))
    }

    fn score(&mut self, numbers: &[usize]) -> Score {
        self.attempts += 1;
        Attempt::new(self.rule, &self.arguments_at(numbers)).score()
    }

    fn arguments_at(&self, numbers: &[usize]) -> Vec<Argument> {
        let (mut arguments, mut numbers) = (self.arguments.to_vec(), numbers.iter());
        for (extent, &number) in arguments.iter_mut().filter_map(Argument::shape_mut).flatten().zip(&mut numbers) {
            *extent = number;
        }
        for (integer, &number) in arguments.iter_mut().filter(|it| matches!(it, Argument::Integer(_))).zip(numbers) {
            *integer = Argument::Integer(number);
        }
        arguments
    }
}
