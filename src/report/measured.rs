//! Which measurements speak for a kernel, and the fusions for which none does.

use fusewright_graph::DType;
use fusewright_kernel::{Codegen, Demand, Evidence, Quantity};
use fusewright_schedule::{Kind, Span};
use itertools::Itertools;
use strum::IntoEnumIterator;

use crate::accuracy::WHOLE_MODEL;
use crate::render::text::{count, si};
use crate::{Compiled, Target};

/// The most kernels that a warning names.
const NAMED: usize = 2;

/// A chip's measurements of the code that a program was compiled for.
pub(crate) fn evidence(target: &dyn Target, codegen: Codegen) -> impl Iterator<Item = &Evidence> {
    target.evidence().iter().filter(move |it| it.codegen.unwrap_or(target.codegen()) == codegen)
}

/// The kind of kernel that a timing of this one is evidence for.
///
/// A library runs products side by side as one wider product. Triton's code for them is its own, with one accumulator each.
pub(crate) fn timed_as(span: &Span, codegen: Codegen) -> String {
    match span.kind {
        Kind::Matmul(_) if codegen == Codegen::Blocks && span.products.len() > 1 => {
            format!("gated {}", span.full_kind())
        }
        _ => span.full_kind(),
    }
}

impl Compiled {
    pub(super) fn evidence(&self, quantity: Quantity) -> Vec<&Evidence> {
        evidence(&*self.target, self.codegen()).filter(|it| it.quantity == quantity).collect()
    }

    /// The name under which measurements would speak for a kernel. It differs from its kind for a chain of products, and
    /// for integers that run on far slower units than floats of their width, as `i16` does on a GPU.
    pub(super) fn measured_as(&self, span: &Span) -> String {
        let is_slow = |&dtype: &DType| {
            let peers = DType::iter().filter(|peer| peer.bits() == dtype.bits() && peer.is_float());
            let fastest = peers.map(|peer| self.target.peaks(peer).macs_per_s).fold(0.0, f64::max);
            2.0 * self.target.peaks(dtype).macs_per_s < fastest
        };
        let name = match self.is_unmeasured_chain(span) {
            true => format!("chained {}", span.full_kind()),
            false => timed_as(span, self.codegen()),
        };
        let slow = span.products.iter().map(|&(dtype, _)| dtype).filter(|dtype| !dtype.is_float()).find(is_slow);
        slow.map_or(name.clone(), |dtype| format!("{name} in {dtype}"))
    }

    /// Whether a kernel multiplies a product's result again, which libraries do only in attention. A chip that was
    /// measured on whole models alone was fitted with its own compiler's chains in the timings.
    pub(super) fn is_unmeasured_chain(&self, span: &Span) -> bool {
        let Some(launch) = span.launch().filter(|_| span.products.len() > 1) else { return false };
        let has_kernel_timings = || self.target.evidence().iter().any(|it| !it.subject.starts_with(WHOLE_MODEL));
        (launch.mapping.grid().is_some() || has_kernel_timings()) && !launch.body.chained_bytes().is_empty()
    }

    /// Names the chains that a library's estimate assumes, with the most that they can save: for each link a launch, and
    /// its value's way to memory and back.
    pub(super) fn unmeasured_fusions(&self) -> Option<String> {
        let spans = self.compilation.kernels().iter().filter(|_| self.codegen() == Codegen::Library);
        let chains = spans.filter(|span| self.is_unmeasured_chain(span)).collect_vec();
        let links = chains.iter().flat_map(|span| {
            span.launch().into_iter().flat_map(|it| it.body.chained_bytes()).map(|bytes| (span.count as f64, bytes))
        });
        let (mut launches, mut traffic, mut saved_s) = (0.0, 0.0, 0.0);
        for (runs, bytes) in links {
            let mut demand = Demand::default();
            demand.bytes = 2.0 * bytes as f64;
            let apart = self.target.roofline(&demand, &self.compilation.module().request).latency.0;
            (launches, traffic, saved_s) = (launches + runs, traffic + runs * demand.bytes, saved_s + runs * apart);
        }
        let dearest = chains.iter().sorted_by(|a, b| b.duration.0.total_cmp(&a.duration.0));
        let more = (chains.len() > NAMED).then(|| format!("and {} more", chains.len() - NAMED));
        let names = dearest.take(NAMED).map(|span| span.name.clone()).chain(more).join(", ");
        let share = 100.0 * chains.iter().map(|span| span.duration.0).sum::<f64>() / self.compilation.latency().0;
        (!chains.is_empty()).then(|| {
            format!(
                "no measured stack chains products in one kernel, as in {names} ({share:.0}% of the time); that is assumed \
                 to save {} and {} of traffic, or at most {}",
                count(launches as u64, "kernel"),
                si(traffic, "B"),
                si(saved_s, "s")
            )
        })
    }

    pub(super) fn codegen(&self) -> Codegen {
        self.compilation.module().request.codegen
    }
}
