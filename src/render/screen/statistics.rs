//! What `--stats` adds to a report.

use itertools::Itertools;

use super::text::{self, count, percent, si};
use crate::statistics::{Rule, Statistics};

impl Statistics {
    /// What `--stats` prints.
    #[doc(hidden)]
    pub fn screen(&self) -> String {
        let searched = count(self.tile_searches, "distinct kernel");
        let summary =
            format!("Tiles were searched for {searched}. The kernels are those of `--fusion {}`.", self.fusion);
        text::sections([passes(self), rules(self), text::paragraph(&summary)])
    }
}

fn passes(statistics: &Statistics) -> String {
    let total = statistics.time_s.values().sum();
    let rows = statistics.time_s.iter().map(|(pass, &time)| {
        let [egraphs, nodes, classes, largest, stopped] =
            statistics.searches.get(pass).map_or_else(Default::default, |it| {
                let [egraphs, nodes, classes, largest] =
                    [it.egraphs, it.nodes, it.classes, it.most_nodes].map(|n| n.to_string());
                let stop = |(stop, &times): (&String, _)| {
                    if times == it.egraphs { stop.clone() } else { format!("{times} {stop}") }
                };
                [egraphs, nodes, classes, largest, it.stopped.iter().map(stop).join(", ")]
            });
        [pass.clone(), si(time, "s"), percent(time, total), egraphs, nodes, classes, largest, stopped]
    });
    let header = ["pass", "time", "share", "e-graphs", "nodes", "classes", "largest", "stopped"].map(str::to_owned);
    text::figures([header].into_iter().chain(rows), 1..7)
}

/// A rule that was on and had nothing to propose is left out.
fn rules(statistics: &Statistics) -> String {
    let row = |(name, rule): (&String, &Rule)| {
        let counts = [rule.proposed, rule.pruned, rule.chosen];
        let [proposed, pruned, chosen] =
            counts.map(|count| if rule.enabled { count.to_string() } else { "off".to_owned() });
        [name.clone(), rule.pass.clone(), proposed, pruned, chosen]
    };
    let rows = statistics.rules.iter().filter(|(_, rule)| rule.proposed > 0 || !rule.enabled).map(row);
    let header = ["rule", "pass", "proposed", "pruned", "chosen"].map(str::to_owned);
    text::figures([header].into_iter().chain(rows), 2..5)
}
