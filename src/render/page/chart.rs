//! Scales and axes for charts in inline SVG, which the style sheet colours.

use itertools::Itertools;
use maud::{Markup, html};
use plotters::coord::ranged1d::Ranged;
use plotters::coord::types::RangedCoordf64;

use crate::render::text::si;

/// A range of some quantity. It is finite and never empty, whatever values it is made from.
#[derive(Clone)]
pub struct Axis {
    title: String,
    unit: String,
    pub low: f64,
    pub high: f64,
    is_log: bool,
    /// Ticks to use in place of round numbers.
    labels: Vec<(f64, String)>,
}

pub struct Chart {
    pub x: Axis,
    pub y: Axis,
    pub width: f64,
    pub height: f64,
}

/// About what a character of a label takes.
pub const LETTER: f64 = 7.0;

const LEFT: f64 = 88.0;
const RIGHT: f64 = 28.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = 44.0;

impl Axis {
    /// From zero.
    pub fn linear(title: &str, unit: &str, high: f64) -> Self {
        let high = if is_drawable(high) { high } else { 1.0 };
        Self { title: title.to_owned(), unit: unit.to_owned(), low: 0.0, high, is_log: false, labels: Vec::new() }
    }

    /// Holds the positive values, with a factor of `margin` to spare at each end.
    pub fn log(title: &str, unit: &str, values: impl IntoIterator<Item = f64>, margin: f64) -> Self {
        let (low, high) = values.into_iter().filter(|&it| is_drawable(it)).minmax().into_option().unwrap_or((1.0, 1.0));
        Self { low: low / margin, is_log: true, ..Self::linear(title, unit, high * margin) }
    }

    /// A place for each name, at 0.5, 1.5 and so on.
    pub fn named(title: &str, names: impl IntoIterator<Item = String>) -> Self {
        let labels = names.into_iter().enumerate().map(|(place, name)| (place as f64 + 0.5, name)).collect_vec();
        Self::linear(title, "", labels.len() as f64).labelled(labels)
    }

    pub fn labelled(self, labels: Vec<(f64, String)>) -> Self {
        Self { labels, ..self }
    }

    /// Drops each label that would crowd the one before it, if there is room for this many.
    pub fn thinned(mut self, most: usize) -> Self {
        let mut labels = std::mem::take(&mut self.labels);
        labels.dedup_by(|next, kept| (self.fraction(next.0) - self.fraction(kept.0)) * (most as f64) < 0.9);
        self.labelled(labels)
    }

    /// From 0 to 1. A value beyond an end lies on it.
    fn fraction(&self, value: f64) -> f64 {
        let scale = |value: f64| if self.is_log { libm::log(value) } else { value };
        (scale(value.max(self.low).min(self.high)) - scale(self.low)) / (scale(self.high) - scale(self.low))
    }

    fn ticks(&self, most: usize) -> Vec<(f64, String)> {
        if !self.labels.is_empty() {
            return self.labels.clone();
        }
        let decades = libm::log10(self.high / self.low);
        let values = if self.is_log && decades > 0.8 {
            let steps: &[f64] = if decades < 2.0 || 3.0 * decades <= most as f64 { &[1.0, 2.0, 5.0] } else { &[1.0] };
            let powers = libm::log10(self.low).floor() as i32..=libm::log10(self.high).ceil() as i32;
            let powers = powers.step_by((decades / most as f64).ceil() as usize).map(|it| libm::exp10(it.into()));
            powers.flat_map(|power| steps.iter().map(move |step| step * power)).collect()
        } else {
            RangedCoordf64::from(self.low..self.high).key_points(most)
        };
        let within = values.into_iter().filter(|value| (self.low..=self.high).contains(value));
        within.map(|value| (value, round_figure(value, &self.unit))).collect()
    }
}

impl Chart {
    pub fn x(&self, value: f64) -> f64 {
        px(LEFT + self.x.fraction(value) * (self.width - LEFT - RIGHT))
    }

    pub fn y(&self, value: f64) -> f64 {
        px(self.height - BOTTOM - self.y.fraction(value) * (self.height - TOP - BOTTOM))
    }

    /// The `points` of a line through these values.
    pub fn points(&self, values: impl IntoIterator<Item = (f64, f64)>) -> String {
        values.into_iter().map(|(x, y)| format!("{},{}", self.x(x), self.y(y))).dedup().join(" ")
    }

    pub fn draw(&self, marks: Markup) -> Markup {
        let (right, bottom) = (self.width - RIGHT, self.height - BOTTOM);
        let description = [&self.y.title, &self.x.title].iter().filter(|title| !title.is_empty()).join(" against ");
        html! {
            svg.chart viewBox={ "0 0 " (self.width) " " (self.height) } role="img" aria-label=(description) {
                @for (value, label) in self.x.ticks(((right - LEFT) / 64.0).min(10.0) as usize) {
                    @let x = self.x(value);
                    line.grid x1=(x) x2=(x) y1=(TOP) y2=(bottom) {}
                    text.middle x=(x) y=(bottom + 17.0) { (label) }
                }
                @for (value, label) in self.y.ticks(((bottom - TOP) / 32.0).max(4.0) as usize) {
                    @let y = self.y(value);
                    line.grid x1=(LEFT) x2=(right) y1=(y) y2=(y) {}
                    text.end x=(LEFT - 7.0) y=(px(y + 4.0)) { (label) }
                }
                path.axis d={ "M" (LEFT) " " (TOP) "V" (bottom) "H" (right) } {}
                text.title.middle x=(LEFT.midpoint(right)) y=(self.height - 6.0) { (self.x.title) }
                text.title.middle transform={ "translate(11 " (TOP.midpoint(bottom)) ") rotate(-90)" } { (self.y.title) }
                (marks)
            }
        }
    }
}

/// A coordinate, to no more digits than can be seen.
pub fn px(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}

/// Whether it has a place on a logarithmic axis.
pub fn is_drawable(value: f64) -> bool {
    (1e-100..1e100).contains(&value)
}

/// Without the zeros that an estimate would show: `2 ms`. A fraction with no unit takes no prefix.
fn round_figure(value: f64, unit: &str) -> String {
    let is_money = unit == "$";
    let is_plain = (unit.is_empty() || is_money) && (1e-6..1.0).contains(&value);
    let figure = if is_plain { format!("{value:.8}") } else { si(value, if is_money { "" } else { unit }) };
    let (number, suffix) = figure.split_at(figure.find([' ', 'e']).unwrap_or(figure.len()));
    let number = if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.') } else { number };
    format!("{}{number}{suffix}", if is_money { unit } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_carry_their_unit() {
        let labels = |axis: Axis| axis.ticks(6).into_iter().map(|(_, label)| label).join(", ");
        assert_eq!(labels(Axis::linear("", "s", 2.2e-3)), "0 s, 500 µs, 1 ms, 1.5 ms, 2 ms");
        assert_eq!(labels(Axis::log("", "", [0.1, 3000.0], 2.0)), "0.1, 1, 10, 100, 1 k");
        assert_eq!(labels(Axis::log("", "$", [0.3, 4.0], 2.0)), "$0.2, $0.5, $1, $2, $5");
    }

    #[test]
    fn any_value_has_a_place() {
        let odd = [0.0, -1.0, f64::NAN, f64::INFINITY];
        for axis in odd.iter().flat_map(|&it| [Axis::linear("", "s", it), Axis::log("", "s", [it], 2.0)]) {
            assert!(odd.iter().all(|&value| (0.0..=1.0).contains(&axis.fraction(value))));
        }
    }
}
