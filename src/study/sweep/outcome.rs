//! What a sweep's rows say together.

use indexmap::IndexMap;
use itertools::Itertools;

use super::ablation::Baseline;
use super::{Axis, Point, Space, Sweep, front};
use crate::compare::{Extra, Ranking, Row, shared_warnings, to_csv};
use crate::report::SCHEMA;

impl Space {
    pub(super) fn judge(&self, points: &[Point], baseline: &Baseline, mut rows: Vec<Row>) -> Sweep {
        let ablation = self.ablate(baseline, points, &mut rows);
        let resources =
            self.axes.iter().enumerate().filter_map(|(axis, it)| Some((axis, it.resource()?))).collect_vec();
        let tolls = rows.iter().zip(points).map(|(row, point)| {
            let mut tolls = front::tolls(row.figures.as_ref().filter(|figures| figures.fits)?);
            tolls.extend(resources.iter().map(|(axis, amounts)| Some(amounts[point[*axis]])));
            Some(tolls)
        });
        let (tolls, files) = (tolls.collect_vec(), self.file_axis());
        let by_file = (0..rows.len()).into_group_map_by(|&row| files.map(|axis| points[row][axis]));
        let front = by_file.values().flat_map(|own| {
            front::front(&own.iter().map(|&row| tolls[row].clone()).collect_vec()).into_iter().map(|it| own[it])
        });
        let measures = front::MEASURES.into_iter().chain(resources.iter().map(|&(axis, _)| self.axes[axis].name()));
        let mut warnings = shared_warnings(&rows);
        let is_priced = rows.iter().flat_map(|row| &row.figures).any(|figures| figures.service.price.is_some());
        if is_priced && self.axes.iter().any(Axis::changes_chip) {
            warnings.push("a chip's price goes by its name, and does not follow the fields that are set".to_owned());
        }
        Sweep {
            schema: SCHEMA,
            front: front.sorted().collect(),
            front_measures: measures.map(str::to_owned).collect(),
            ranking: Ranking::of(&rows),
            ablation,
            warnings,
            rows,
        }
    }
}

impl Sweep {
    /// A line for each row. An unknown figure is an empty cell, and no cell is a formula.
    pub fn to_csv(&self) -> String {
        let means = self.ablation.iter().flat_map(|ablation| &ablation.means);
        let means: IndexMap<_, _> = means.flat_map(|mean| mean.rows.iter().map(move |&row| (row, mean))).collect();
        let extras: [Extra<'_>; 5] = [
            ("pareto", &|row| Some(self.front.binary_search(&row).is_ok().into())),
            ("latency_ratio", &|row| Some(self.rows[row].ratios?.latency.into())),
            ("energy_ratio", &|row| Some(self.rows[row].ratios?.energy.into())),
            ("mean_latency_ratio", &|row| Some(means.get(&row)?.latency.into())),
            ("mean_energy_ratio", &|row| Some(means.get(&row)?.energy.into())),
        ];
        to_csv(&self.rows, &self.ranking, if self.ablation.is_some() { &extras } else { &extras[..1] })
    }
}
