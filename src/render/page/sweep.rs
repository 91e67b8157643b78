//! The page for a sweep: its Pareto front, and how each measure follows each axis.

use fusewright_lang::printable;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use maud::{Markup, html};

use super::chart::{Axis, Chart, is_drawable};
use super::measure::Measure;
use super::parts::{self, legend, section};
use super::rows::{self, Rows, drawback, setting};
use super::{ablation, document};
use crate::compare::Row;
use crate::render::text::{count, verdict};
use crate::sweep::{Space, Sweep};

/// In the table and on the charts of the front.
const MOST_POINTS: usize = 1000;
const MOST_AXES: usize = 3;
const MOST_VALUES: usize = 64;
const MOST_TICKS: usize = 9;
/// The style sheet has this many, `s0` to `s7`.
const COLOURS: usize = 8;

const SIZE: [f64; 2] = [540.0, 290.0];

/// A position among the rows, and that row.
type Point<'a> = (usize, &'a Row);

struct SweepPage<'a> {
    sweep: &'a Sweep,
    rows: Rows<'a>,
    /// The positions of the rows that the table lists, in order.
    listed: Vec<usize>,
}

impl Sweep {
    /// As one web page that loads nothing. `space` is what was swept.
    pub fn page(&self, space: &Space) -> String {
        let rows = Rows { all: &self.rows, ranking: &self.ranking, noun: "point" };
        let winners = self.ranking.leads().map(|(_, lead)| lead.row);
        let rest = (0..self.rows.len()).filter(|row| self.front.binary_search(row).is_err()).collect_vec();
        let room = MOST_POINTS.saturating_sub(self.front.len());
        let listed = winners.chain(sample(&self.front, MOST_POINTS).copied()).chain(sample(&rest, room).copied());
        let page = SweepPage { sweep: self, rows, listed: listed.sorted().dedup().collect() };
        let axes = self.rows.iter().take(1).flat_map(|row| row.point.keys()).collect_vec();
        let body = html! {
            @if let Some(found) = &self.ablation { (ablation::ratios(found, &self.rows)) }
            @if space.several_files().is_none() { (page.rows.verdict()) (page.front()) }
            // Dims come last, and matter most.
            @for (number, axis) in axes.iter().rev().take(MOST_AXES).enumerate() { (page.curves(number, axis)) }
            @if axes.len() > MOST_AXES { p.caption { "Only " (MOST_AXES) " of the " (axes.len()) " axes have curves." } }
            (section("rows", "Points", rows::CAPTION, page.rows.table(&page.listed, Some(&self.front))))
            (page.rows.trust(&self.warnings))
        };
        let title = format!("{} at {}", space.subject(), count(self.rows.len() as u64, "point"));
        let fixed = parts::dims(&space.load.dims).chain(space.axes.iter().filter_map(|axis| axis.fixed()));
        // What an axis varies holds for no more than some points.
        let is_shared = |choice: &String| !axes.iter().any(|axis| choice.starts_with(&format!("{axis} ")));
        let choices = parts::choices(&space.options).filter(is_shared);
        document(&title, verdict::conditions(&space.scenario).chain(choices).chain(fixed), body)
    }
}

impl SweepPage<'_> {
    fn front(&self) -> Markup {
        let Sweep { rows, front, front_measures, .. } = self.sweep;
        let chips: IndexSet<_> = rows.iter().map(|row| &row.target).collect();
        let mut caption = format!(
            "Large dots are the {} that fit and that no other beats on all of {}. The line joins those that are \
             unbeaten on the two measures of its chart alone. Hollow dots do not fit, or miss a limit.",
            count(front.len() as u64, "point"),
            front_measures.join(", ")
        );
        if self.listed.len() < rows.len() {
            caption +=
                &format!(" These charts and the table show {} of the points, the front first.", self.listed.len());
        }
        let body = html! {
            div.pair { @for measure in self.known([Measure::Cost, Measure::Energy]) { (self.trade(measure, &chips)) } }
            (legend(chips.iter().enumerate().map(|(place, chip)| (colour(place), self.chip(chip)))))
            @if chips.len() > COLOURS { p.caption { "Colours repeat: a dot's tooltip names its chip." } }
        };
        section("front", "Pareto front", &caption, body)
    }

    /// A measure against the latency.
    fn trade(&self, measure: Measure, chips: &IndexSet<&String>) -> Markup {
        let (measures, Sweep { rows, front, .. }) = ([Measure::Latency, measure], self.sweep);
        let place = |&row: &usize| Some((row, (Measure::Latency.value(&rows[row])?, measure.value(&rows[row])?)));
        let points = self.listed.iter().filter_map(place).collect_vec();
        let x = self.axis(Measure::Latency, points.iter().map(|&(_, (x, _))| x));
        let chart =
            Chart { x, y: self.axis(measure, points.iter().map(|&(_, (_, y))| y)), width: SIZE[0], height: 340.0 };
        let is_front = |row: &usize| front.binary_search(row).is_ok();
        let mut unbeaten = points.iter().filter(|(row, _)| is_front(row)).map(|&(_, at)| at).collect_vec();
        unbeaten.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        unbeaten.dedup_by(|later, best| later.1 >= best.1);
        chart.draw(html! {
            polyline.frontier points=(chart.points(unbeaten)) {}
            @for &(row, at) in points.iter().sorted_by_key(|(row, _)| is_front(row)) {
                g class=(colour(chips.get_index_of(&rows[row].target).unwrap_or(0))) {
                    (self.dot(&chart, (row, &rows[row]), at, &measures, if is_front(&row) { 5.0 } else { 2.5 }))
                }
            }
        })
    }

    /// Each measure along one axis, with a curve for each chip and each setting of the other axes.
    fn curves(&self, number: usize, axis: &str) -> Markup {
        let mut all = IndexMap::<_, Vec<Point<'_>>>::new();
        for (position, row) in self.sweep.rows.iter().enumerate() {
            let others = row.point.iter().filter(|(name, _)| *name != axis).collect_vec();
            all.entry((&row.target, others)).or_default().push((position, row));
        }
        let (all, along) = (all.into_iter().collect_vec(), Along::new(&self.sweep.rows, axis));
        let curves = sample(&all, COLOURS).collect_vec();
        let names = curves.iter().map(|((chip, others), _)| {
            let others = others.iter().map(|(name, value)| format!("{name}={}", setting(value)));
            [self.chip(chip)].into_iter().chain(others).join(", ")
        });
        let mut caption =
            "The scales are logarithmic. A bar is a likely range. Hollow dots do not fit, or miss a limit.".to_owned();
        if curves.len() < all.len() || along.places.len() > MOST_VALUES {
            let (shown, values) = (curves.len(), along.places.len().min(MOST_VALUES));
            caption += &format!(" This is an even sample: {shown} of {} curves, at {values} values.", all.len());
        }
        let points = curves.iter().map(|(_, points)| sample(points, MOST_VALUES).copied().collect_vec()).collect_vec();
        let measures = self.known([Measure::Latency, Measure::Throughput, Measure::Energy, Measure::Cost]);
        let body = html! {
            (legend(names.enumerate().map(|(place, name)| (colour(place), name))))
            div.pair { @for measure in measures { (self.follow(measure, &along, &points)) } }
        };
        section(&format!("axis{number}"), &format!("Along {axis}"), &caption, body)
    }

    fn follow(&self, measure: Measure, along: &Along<'_>, curves: &[Vec<Point<'_>>]) -> Markup {
        let ends = curves.iter().flatten().filter_map(|(_, row)| measure.of(row)).flat_map(|figure| figure.span());
        let chart = Chart { x: along.scale.clone(), y: self.axis(measure, ends), width: SIZE[0], height: SIZE[1] };
        chart.draw(html! {
            @for (place, curve) in curves.iter().enumerate() {
                @let known = curve.iter().filter_map(|&point| Some((point, along.place(point.1), measure.of(point.1)?)));
                @let known = known.sorted_by(|a, b| a.1.total_cmp(&b.1)).collect_vec();
                g class=(colour(place)) {
                    polyline.curve points=(chart.points(known.iter().map(|&(_, x, figure)| (x, figure.estimate)))) {}
                    @for (point, x, figure) in known {
                        @if let Some([least, most]) = figure.likely {
                            path.spread d={ "M" (chart.x(x)) " " (chart.y(least)) "V" (chart.y(most)) } {}
                        }
                        (self.dot(&chart, point, (x, figure.estimate), &[measure], 3.0))
                    }
                }
            }
        })
    }

    fn dot(
        &self,
        chart: &Chart,
        (position, row): Point<'_>,
        (x, y): (f64, f64),
        measures: &[Measure],
        radius: f64,
    ) -> Markup {
        let link = self.listed.binary_search(&position).ok().map(|_| format!("#r{position}"));
        html! {
            a href=[link] data-tip=(rows::tip(row, measures, self.rows.work())) tabindex="-1" {
                circle.point.hollow[drawback(row).is_some()] cx=(chart.x(x)) cy=(chart.y(y)) r=(radius) {}
            }
        }
    }

    fn axis(&self, measure: Measure, values: impl Iterator<Item = f64>) -> Axis {
        Axis::log(&measure.title(self.rows.work()), measure.unit(), values, 1.3)
    }

    /// Those that some row has.
    fn known<const N: usize>(&self, measures: [Measure; N]) -> impl Iterator<Item = Measure> {
        measures.into_iter().filter(|measure| self.sweep.rows.iter().any(|row| measure.of(row).is_some()))
    }

    /// Its name, marked if no measurement stands behind it.
    fn chip(&self, name: &str) -> String {
        let figures = self.sweep.rows.iter().filter(|row| row.target == name).find_map(|row| row.figures.as_ref());
        let is_bare = figures.is_some_and(|it| !it.trust.latency.calibrated && !it.trust.energy.calibrated);
        printable(name, 60) + if is_bare { " (datasheet-only)" } else { "" }
    }
}

/// Where each value of a sweep's axis lies: by its logarithm if all are positive numbers, and otherwise in turn.
struct Along<'a> {
    axis: &'a str,
    places: IndexMap<&'a str, f64>,
    scale: Axis,
}

impl<'a> Along<'a> {
    fn new(rows: &'a [Row], axis: &'a str) -> Self {
        let values = rows.iter().map(|row| row.point[axis].as_str()).unique().collect_vec();
        let numbers: Option<Vec<f64>> = values.iter().map(|it| it.parse().ok().filter(|&it| is_drawable(it))).collect();
        let (scale, places) = match numbers {
            Some(numbers) => (Axis::log(axis, "", numbers.iter().copied(), 1.15), numbers),
            None => {
                (Axis::linear(axis, "", values.len() as f64), (0..values.len()).map(|it| it as f64 + 0.5).collect())
            }
        };
        let ticks = places.iter().zip(&values).map(|(&place, value)| (place, printable(&setting(value), 12)));
        let scale = scale.labelled(ticks.sorted_by(|a, b| a.0.total_cmp(&b.0)).collect()).thinned(MOST_TICKS);
        Self { axis, places: values.into_iter().zip(places).collect(), scale }
    }

    fn place(&self, row: &Row) -> f64 {
        self.places[row.point[self.axis].as_str()]
    }
}

fn colour(place: usize) -> String {
    format!("s{}", place % COLOURS)
}

/// At most this many, evenly spread from the first to the last.
fn sample<T>(all: &[T], most: usize) -> impl Iterator<Item = &T> {
    let taken = all.len().min(most);
    (0..taken).map(move |place| &all[place * (all.len() - 1) / (taken - 1).max(1)])
}
