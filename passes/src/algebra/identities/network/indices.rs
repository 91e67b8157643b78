//! The indices of a network. A reshape splits one in two, and a slice relates one to those of its result.

use fusewright_graph::SliceRange;
use itertools::Itertools;

use super::Factor;
use crate::algebra::egraph::{Class, EGraph};

pub(super) type Index = usize;

/// By axis of a tensor, its indices, outermost first. An axis of extent 1 has none.
pub(super) type Axes = Vec<Vec<Index>>;

#[derive(Default)]
pub(super) struct Indices(Vec<(usize, Meaning)>);

enum Meaning {
    Plain,
    Split([Index; 2]),
    /// Only this range of it is read, and these indices run over the range.
    Sliced(SliceRange, Vec<Index>),
}

impl Indices {
    /// The indices of a new axis.
    pub fn fresh(&mut self, extent: usize) -> Vec<Index> {
        Vec::from_iter((extent > 1).then(|| self.add(extent, Meaning::Plain)))
    }

    /// The indices of an axis, of which a range has the indices `read`.
    pub fn sliced(&mut self, extent: usize, range: SliceRange, read: Vec<Index>) -> Vec<Index> {
        if range.extent() == extent { read } else { vec![self.add(extent, Meaning::Sliced(range, read))] }
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn extent(&self, index: Index) -> usize {
        self.0[index].0
    }

    pub fn extents(&self, indices: &[Index]) -> Vec<usize> {
        indices.iter().map(|&index| self.extent(index)).collect()
    }

    /// The same positions, by indices that are not split.
    pub fn unsplit(&self, indices: &[Index]) -> Vec<Index> {
        let parts = |&index: &Index| match &self.0[index].1 {
            Meaning::Split(parts) => self.unsplit(parts),
            _ => vec![index],
        };
        indices.iter().flat_map(parts).collect()
    }

    /// The indices that the network sums over or keeps, which are neither split nor sliced.
    pub fn plain(&self, indices: &[Index]) -> Vec<Index> {
        let parts = |index: Index| match &self.0[index].1 {
            Meaning::Sliced(_, read) => self.plain(read),
            _ => vec![index],
        };
        self.unsplit(indices).into_iter().flat_map(parts).collect()
    }

    /// The same indices as the axes of another shape, unless an axis would end inside one that cannot be split there.
    pub fn regrouped(&mut self, indices: &[Index], shape: &[usize]) -> Option<Axes> {
        let mut waiting = self.unsplit(indices).into_iter().rev().collect_vec();
        let axis = |&extent: &usize| {
            let (mut own, mut left) = (Vec::new(), extent);
            while left > 1 {
                let mut index = waiting.pop()?;
                if !left.is_multiple_of(self.extent(index)) {
                    let (whole, Meaning::Plain) = self.0[index] else { return None };
                    let parts = whole
                        .is_multiple_of(left)
                        .then(|| [left, whole / left].map(|it| self.add(it, Meaning::Plain)))?;
                    self.0[index].1 = Meaning::Split(parts);
                    waiting.push(parts[1]);
                    index = parts[0];
                }
                left /= self.extent(index);
                own.push(index);
            }
            Some(own)
        };
        shape.iter().map(axis).collect()
    }

    /// A factor with one axis for each of its [plain](Self::plain) indices.
    pub fn laid_out(&self, g: &mut EGraph, factor: &Factor) -> Option<Factor> {
        let indices = self.unsplit(&factor.indices);
        let value: Class = g.reshape(factor.value, &self.extents(&indices))?;
        let sliced = indices.iter().enumerate().find_map(|(axis, &index)| match &self.0[index].1 {
            Meaning::Sliced(range, read) => Some((axis, *range, read)),
            _ => None,
        });
        let Some((axis, range, read)) = sliced else { return Some(Factor { value, indices }) };
        let (value, indices) =
            (g.slice(value, [(axis, range)])?, [&indices[..axis], read, &indices[axis + 1..]].concat());
        self.laid_out(g, &Factor { value, indices })
    }

    fn add(&mut self, extent: usize, meaning: Meaning) -> Index {
        self.0.push((extent, meaning));
        self.0.len() - 1
    }
}
