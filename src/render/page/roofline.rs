//! Each kernel's rate against its arithmetic intensity, under the chip's datasheet limits.

use fusewright_graph::DType;
use itertools::Itertools;
use maud::{Markup, html};

use super::chart::{Axis, Chart, LETTER, is_drawable, px};
use super::parts::{legend, section};
use super::profile::Profile;
use crate::Target;
use crate::render::text::{count, si};
use crate::report::Class;

const MOST_ROOFS: usize = 3;
const MOST_LABELS: usize = 8;

/// The most operations a second on one type.
struct Roof {
    dtype: DType,
    rate: f64,
}

pub fn draw(profile: &Profile<'_>, target: &dyn Target) -> Markup {
    let roofs = roofs(profile, target);
    let bandwidth = target.peaks(roofs[0].dtype).bytes_per_s;
    let (intensities, rates): (Vec<_>, Vec<_>) = profile.listed().map(|class| point(profile, class)).unzip();
    // Both the slope and the flat of each roof have room for a label.
    let ridges = roofs.iter().flat_map(|roof| [0.05, 4.0].map(|factor| factor * roof.rate / bandwidth));
    let x = Axis::log("Operations per byte of off-chip traffic", "", intensities.into_iter().chain(ridges), 2.0);
    let rates = rates.into_iter().chain(roofs.iter().flat_map(|roof| [roof.rate / 30.0, roof.rate]));
    let y = Axis::log("Operations per second", "", rates, 2.5);
    let chart = Chart { x, y, width: 660.0, height: 420.0 };
    let marks = html! {
        (ceilings(&chart, &roofs, bandwidth))
        @for class in profile.listed() { (mark(&chart, profile, class)) }
        (labels(&chart, profile))
    };
    let caption = "A circle stands for equal kernels, and its area for their time. The lines are datasheet limits. \
                   A kernel with no product counts its vector operations.";
    let body = html! {
        (chart.draw(marks))
        (legend(profile.bounds().map(|bound| (bound, format!("bound by {bound}")))))
        @if !profile.listed().all(|class| is_on_scale(profile, class)) {
            p.caption { "Hollow circles are off the scale: on the right with no off-chip traffic, at the bottom with no arithmetic counted." }
        }
    };
    section("roofline", "Roofline", caption, body)
}

/// Those of the types that take most time, the highest first. There is at least one.
fn roofs(profile: &Profile<'_>, target: &dyn Target) -> Vec<Roof> {
    let used = profile.listed().filter_map(|class| profile.first(class).traced.product).unique().collect_vec();
    let dtypes = if used.is_empty() { vec![DType::F16] } else { used };
    let roofs = dtypes.into_iter().map(|dtype| Roof { dtype, rate: 2.0 * target.peaks(dtype).macs_per_s });
    roofs.unique_by(|roof| roof.rate.to_bits()).take(MOST_ROOFS).sorted_by(|a, b| b.rate.total_cmp(&a.rate)).collect()
}

fn ceilings(chart: &Chart, roofs: &[Roof], bandwidth: f64) -> Markup {
    let foot = chart.x.low.max(chart.y.low / bandwidth);
    let (foot, ridge) = ((foot, foot * bandwidth), (roofs[0].rate / bandwidth, roofs[0].rate));
    let [(x0, y0), (x1, y1)] = [foot, ridge].map(|(x, y)| (chart.x(x), chart.y(y)));
    let slope = libm::atan2(y1 - y0, x1 - x0).to_degrees();
    html! {
        @for Roof { dtype, rate } in roofs {
            polyline.roof points=(chart.points([(rate / bandwidth, *rate), (chart.x.high, *rate)])) {}
            text.halo.end x=(chart.x(chart.x.high) - 4.0) y=(px(chart.y(*rate) - 7.0)) {
                (dtype.to_string()) " products, " (si(*rate, "OP/s"))
            }
        }
        @if is_drawable(bandwidth) {
            polyline.roof points=(chart.points([foot, ridge])) {}
            text.halo.middle y="-15" transform={ "translate(" (px(x0.midpoint(x1))) " " (px(y0.midpoint(y1))) ") rotate(" (px(slope)) ")" } {
                "memory, " (si(bandwidth, "B/s"))
            }
        }
    }
}

fn mark(chart: &Chart, profile: &Profile<'_>, class: &Class<'_>) -> Markup {
    let (run, (intensity, rate)) = (profile.first(class), point(profile, class));
    let launches = count(class.launches(), "run");
    let tip = format!("{}\n{} of the time, in {launches}", run.tip(), profile.share(class.total_s));
    html! {
        a href=[profile.link(run)] class=(run.kernel.bound) data-tip=(tip) {
            circle.mark.hollow[!is_on_scale(profile, class)] cx=(chart.x(intensity)) cy=(chart.y(rate)) r=(radius(profile, class)) {}
        }
    }
}

/// Names the dearest kernels below and right of their circles, away from the roof, where that hides nothing.
fn labels(chart: &Chart, profile: &Profile<'_>) -> Markup {
    let centre = |class: &Class<'_>| (chart.x(point(profile, class).0), chart.y(point(profile, class).1));
    let (mut taken, mut placed) = (profile.listed().map(centre).collect_vec(), Vec::new());
    for class in profile.listed().take(MOST_LABELS).filter(|class| is_on_scale(profile, class)) {
        let (name, (x, y)) = (&class.first().name, centre(class));
        let (y, width) = (y + radius(profile, class) + 9.0, LETTER * name.len() as f64);
        let is_clear = |other: &(f64, f64)| !(x - 6.0..x + width).contains(&other.0) || (other.1 - y).abs() > 11.0;
        if taken.iter().all(is_clear) {
            taken.extend([0.0, 0.5, 1.0].map(|part| (x + part * width, y)));
            placed.push((x, px(y + 4.0), name));
        }
    }
    html! { @for (x, y, name) in placed { text.halo.name x=(x) y=(y) { (name) } } }
}

/// The intensity and the rate.
fn point(profile: &Profile<'_>, class: &Class<'_>) -> (f64, f64) {
    let run = profile.first(class);
    (run.operations() / run.kernel.dram_bytes as f64, run.operations_per_s())
}

fn is_on_scale(profile: &Profile<'_>, class: &Class<'_>) -> bool {
    is_drawable(point(profile, class).0)
}

fn radius(profile: &Profile<'_>, class: &Class<'_>) -> f64 {
    px((20.0 * (class.total_s / profile.report.latency_s).sqrt()).max(3.0))
}
