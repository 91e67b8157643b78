//! The arguments that differ from some others in one thing, in the order in which a [search](super::arguments) tries them.

use std::ops::Range;

use fusewright_graph::{DType, Dims, Role, TensorType};
use itertools::{chain, iproduct};

use super::arguments::{DTYPES, EXTENT, NUMBERS, declared_unequal, leading_axes, other_axes};
use super::schema::{Argument, RuleSchema};

pub(super) struct Neighbours<'a> {
    pub rule: &'a dyn RuleSchema,
    pub from: &'a [Argument],
    pub list: Vec<Vec<Argument>>,
}

impl Neighbours<'_> {
    /// What rules most often need: weights, another axis, a doubled extent, an index or a mask, a bias or a scale.
    pub fn near(&mut self, keeps_form: bool) {
        let (rule, from, count) = (self.rule, self.from, self.from.len());
        self.extents(|old| old.saturating_mul(2));
        if self.has_declared_shape() {
            self.list.extend(declared_unequal(rule, from));
        }
        if keeps_form {
            return;
        }
        self.tensors(|_, _, role| *role = Role::Weight);
        let rank = from.iter().map(|it| it.extents().len()).max().unwrap_or(0);
        for (variable, argument) in from.iter().enumerate() {
            other_axes(argument, rank).into_iter().for_each(|other| self.change(|it| it[variable] = other));
        }
        for extent in [64, 1024] {
            self.change(|arguments| {
                arguments.iter_mut().filter_map(Argument::shape_mut).for_each(|shape| shape.fill(extent));
                let leading = leading_axes(rule, arguments);
                rule.declare(arguments, leading, &|_| extent);
            });
        }
        iproduct!([DType::I32, DType::Bool], 0..count).for_each(|(dtype, variable)| self.retype(variable, dtype));
        DTYPES.into_iter().for_each(|dtype| self.tensors(|_, ty, _| ty.dtype = dtype));
        // A rule names its data first, and its biases and scales last.
        for rank in [1, 0, 2] {
            self.ranks(
                rank,
                (1..count).rev().flat_map(|first| [first..first + 1, first..count]).chain(std::iter::once(0..1)),
            );
        }
    }

    /// The rest. An extent of 1 comes last, since it makes an operand broadcast, which few rules mean.
    pub fn far(&mut self, keeps_form: bool, numbers: &[usize]) {
        let (rule, count) = (self.rule, self.from.len());
        self.extents(|old| old.div_ceil(2));
        [3, EXTENT].into_iter().for_each(|factor| self.extents(|old| old.saturating_mul(factor)));
        if !keeps_form {
            iproduct!(DTYPES, 0..count).for_each(|(dtype, variable)| self.retype(variable, dtype));
            (3..=5).for_each(|rank| self.ranks(rank, (0..count).map(|variable| variable..variable + 1)));
            for variable in 0..count {
                self.tensors(|other, _, role| *role = if other == variable { Role::Weight } else { Role::Input });
            }
        }
        let (leading, names) = (leading_axes(rule, self.from), if self.has_declared_shape() { NUMBERS } else { 0 });
        for &number in chain!(&[3, 2 * EXTENT], numbers, &[1]) {
            self.extents(|_| number);
            for name in 0..names {
                self.change(|it| rule.declare(it, leading, &|other| if other == name { number } else { EXTENT }));
            }
        }
    }

    fn retype(&mut self, variable: usize, dtype: DType) {
        self.tensors(|other, ty, _| ty.dtype = if other == variable { dtype } else { ty.dtype });
    }

    fn change(&mut self, change: impl FnOnce(&mut [Argument])) {
        let mut arguments = self.from.to_vec();
        change(&mut arguments);
        self.list.push(arguments);
    }

    /// One neighbour, in which each tensor is changed, given its variable's position.
    fn tensors(&mut self, change: impl Fn(usize, &mut TensorType, &mut Role)) {
        self.change(|arguments| {
            for (variable, argument) in arguments.iter_mut().enumerate() {
                if let Argument::Tensor(ty, role) = argument {
                    change(variable, ty, role);
                }
            }
        });
    }

    /// Gives a rank to each run of variables that `runs` lists.
    fn ranks(&mut self, rank: usize, runs: impl Iterator<Item = Range<usize>>) {
        for run in runs {
            self.change(|it| {
                it[run]
                    .iter_mut()
                    .filter_map(Argument::shape_mut)
                    .for_each(|shape| *shape = Dims::from_elem(EXTENT, rank))
            });
        }
    }

    fn has_declared_shape(&self) -> bool {
        (0..self.from.len()).any(|variable| self.rule.declares_shape(variable))
    }

    /// Changes each integer, each extent, and the last two extents of each variable, which are an image's or a filter's.
    fn extents(&mut self, new: impl Fn(usize) -> usize) {
        for (variable, argument) in self.from.iter().enumerate() {
            if let Argument::Integer(old) = *argument {
                self.change(|it| it[variable] = Argument::Integer(new(old)));
            }
            let rank = argument.extents().len();
            for axes in (0..rank).map(|axis| axis..axis + 1).chain((rank > 2).then(|| rank - 2..rank)) {
                self.change(|it| {
                    let extents = it[variable].shape_mut().into_iter().flat_map(|shape| &mut shape[axes.clone()]);
                    extents.for_each(|extent| *extent = new(*extent));
                });
            }
        }
    }
}
