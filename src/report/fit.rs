//! The fewest devices that could hold a program, from how its memory shrinks as more of them share it.

use fusewright_graph::{Graph, Role};
use fusewright_lang::Partition;
use itertools::Itertools;

use crate::{Compiled, Model};

/// The bytes on one device of the weights, of the inputs and state, and of the values that are computed from those.
type Sizes = [f64; 3];

/// One of `n` devices holds `repeated + shared / n` bytes.
struct Footprint {
    repeated: f64,
    shared: f64,
}

/// A lower bound. There is none if what every device repeats is too much alone, or if the program does not say what that is.
pub(super) fn least_devices(compiled: &Compiled) -> Option<u64> {
    let Compiled { model, target, compilation, .. } = compiled;
    let (peak, capacity, devices) = (compilation.peak_memory_bytes(), target.memory_bytes(), model.devices() as u64);
    if devices == 1 && peak <= capacity {
        return Some(1);
    }
    let [weights, inputs] = compilation.parameter_bytes();
    let held = [weights, inputs, peak.saturating_sub(weights).saturating_sub(inputs)].map(|bytes| bytes as f64);
    let Footprint { repeated, shared } = match model.partition() {
        Some(partition) => Footprint::of_shards(model.graph(), partition, held),
        None => Footprint::by_dim(model, held)
            .or((devices == 1).then_some(Footprint { repeated: 0.0, shared: peak as f64 }))?,
    };
    let least = (repeated < capacity as f64).then(|| ((shared / (capacity as f64 - repeated)).ceil() as u64).max(1));
    // Whether these devices hold it is known exactly, and overrules the formula.
    if peak <= capacity { Some(least.unwrap_or(devices).min(devices)) } else { least.map(|it| it.max(devices + 1)) }
}

impl Footprint {
    /// From the program's text at the two least values that it allows for the dim that counts its devices. Those are
    /// the same whatever value it was compiled at, and so is the answer.
    fn by_dim(model: &Model, held: Sizes) -> Option<Self> {
        let devices = model.devices() as i64;
        let mut dims = model.dims().iter().filter(|&(_, &value)| value == devices);
        let [(few, at_few), (more, at_more)] = dims.find_map(|(dim, _)| {
            let counts = [1, 2, 4, 8, devices, 2 * devices].into_iter().sorted().dedup();
            let read = counts.filter_map(|count| {
                Some((count, if count == devices { model.clone() } else { model.with_dim(dim, count)? }))
            });
            let pair: [_; 2] = read.take(2).collect_array()?;
            let counts_devices = pair.iter().all(|(count, model)| model.devices() as i64 == *count);
            counts_devices.then(|| pair.map(|(count, model)| (count as f64, sizes(model.graph()))))
        })?;
        // What is held has other types, padding and lifetimes than what is written, and is taken to keep its ratio to it.
        let own = sizes(model.graph());
        let scaled = |sizes: Sizes| -> f64 {
            (0..3).map(|part| held[part] * if own[part] > 0.0 { sizes[part] / own[part] } else { 1.0 }).sum()
        };
        let shared = ((scaled(at_few) - scaled(at_more)) / (1.0 / few - 1.0 / more)).max(0.0);
        Some(Self { repeated: scaled(at_few) - shared / few, shared })
    }

    /// An argument that is cut at all is taken to shrink with more devices. Computed values go as the inputs do.
    fn of_shards(graph: &Graph, partition: &Partition, held: Sizes) -> Self {
        // The share of these parameters' bytes that is cut, and the size of those when whole, in the same unit.
        let cut = |is_weight: bool| {
            let all = graph.parameters().iter().zip(&partition.parameters);
            let own =
                all.filter(|(it, _)| (it.role == Role::Weight) == is_weight).map(|(it, by)| (&graph[it.id].ty, by));
            let total = own.clone().map(|(ty, _)| ty.bytes() as f64).sum::<f64>().max(1.0);
            own.filter(|(_, by)| !by.0.is_empty()).fold([0.0; 2], |[share, whole], (ty, by)| {
                [share + ty.bytes() as f64 / total, whole + by.whole(ty).bytes() as f64 / total]
            })
        };
        let parts = held.into_iter().zip([true, false, false].map(cut));
        parts.fold(Self { repeated: 0.0, shared: 0.0 }, |sum, (bytes, [share, whole])| Self {
            repeated: sum.repeated + bytes * (1.0 - share),
            shared: sum.shared + bytes * whole,
        })
    }
}

fn sizes(graph: &Graph) -> Sizes {
    let (mut sizes, mut varies) = ([0.0; 3], vec![false; graph.ids().count()]);
    for parameter in graph.parameters() {
        varies[parameter.id.index()] = parameter.role != Role::Weight;
        sizes[usize::from(parameter.role != Role::Weight)] += graph[parameter.id].ty.bytes() as f64;
    }
    for id in graph.ids() {
        if graph[id].operands.iter().any(|operand| varies[operand.index()]) {
            varies[id.index()] = true;
            sizes[2] += graph[id].ty.bytes() as f64;
        }
    }
    sizes
}

/// The warning for a program whose peak exceeds a chip's memory by this much.
pub(super) fn does_not_fit(chip: &str, shortfall: u64, least_devices: Option<u64>) -> String {
    let (size, unit) =
        [(1e12, "TB"), (1e9, "GB"), (1e6, "MB")].into_iter().find(|it| shortfall as f64 >= it.0).unwrap_or((1e3, "kB"));
    let remedy = least_devices.map_or("nothing in the program lets more chips hold it".to_owned(), |least| {
        format!("it needs at least {least} chips, a lower bound that assumes an even split")
    });
    format!(
        "the model does not fit in the memory of {chip}, by {:.2} {unit}, and is costed as if it did; {remedy}",
        shortfall as f64 / size
    )
}
