//! What the passes did in one compilation, as plain data. `docs/research.md` says how to read it.
//!
//! All but the times is the same in every run.

use indexmap::IndexMap;
use serde::Serialize;

use super::Compiled;

/// The sizes, candidates and times of one compilation.
///
/// Times are over all its rounds and modes of fusion. Searches and rules are those of the mode that was asked for.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Statistics {
    /// By pass, its wall-clock time. None includes another's.
    pub time_s: IndexMap<String, f64>,
    /// By pass, its searches.
    pub searches: IndexMap<String, Searches>,
    /// By name, every rule, in the order of the passes.
    pub rules: IndexMap<String, Rule>,
    /// The distinct kernels that the target was asked to schedule.
    pub tile_searches: u64,
    /// The mode of fusion whose kernels stand. It is simpler than the one asked for if it did better.
    pub fusion: String,
}

/// The e-graphs that one pass searched.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Searches {
    /// How many there were.
    pub egraphs: u64,
    /// The nodes of all.
    pub nodes: u64,
    /// The classes of all.
    pub classes: u64,
    /// The nodes of the largest.
    pub most_nodes: u64,
    /// How many searches ended for each reason: `saturated`, `optimal`, `node-limit`, `sweep-limit` or `failed`.
    pub stopped: IndexMap<String, u64>,
}

/// What became of a rule's candidates. Those neither pruned nor chosen lost on cost.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Rule {
    /// The pass that applies it.
    pub pass: String,
    /// Whether it was left on.
    pub enabled: bool,
    /// All that it offered.
    pub proposed: u64,
    /// Those dropped before the choice: illegal, refused by the chip, repeated, or outside the beam.
    pub pruned: u64,
    /// Those in its pass's result.
    pub chosen: u64,
}

impl Compiled {
    /// What the passes did: e-graph sizes, each rule's candidates, times, and why each search stopped.
    ///
    /// Here the built-in way to fuse is off, and a [new rule](crate::Rules::add_fusion) gives each product an epilogue.
    ///
    /// ```
    /// use fusewright::graph::{Graph, Op};
    /// use fusewright::rules::Proposal;
    /// use fusewright::{LoadOptions, Model, Options, load_chip};
    ///
    /// fn epilogues(graph: &Graph) -> Vec<Proposal> {
    ///     let product = |reader| graph[reader].operands.iter().copied().find(|&x| matches!(graph[x].op, Op::Dot(_)));
    ///     graph.ids().filter_map(|reader| Some(Proposal::new([product(reader)?], [reader]))).collect()
    /// }
    ///
    /// let mut options = Options::default();
    /// options.rules.disable("absorb-producer");
    /// options.rules.add_fusion("epilogues", epilogues);
    /// let model = Model::parse("f.fw", "fn main(x: f32[64, 64]) { return tanh(x @ x); }", &LoadOptions::default())?;
    /// let compiled = model.compile(&load_chip("h100", &[])?, &options)?;
    /// assert_eq!(compiled.report().kernels[0].ops, "dot+tanh");
    /// assert_eq!(compiled.statistics().rules["epilogues"].chosen, 1);
    /// # Ok::<(), fusewright::Error>(())
    /// ```
    pub fn statistics(&self) -> Statistics {
        let (counted, rules) = (self.compilation.statistics(), &self.options.rules);
        let searches = counted.searches.iter().map(|(pass, it)| {
            let stopped = it.stops.iter().map(|(stop, &times)| (stop.to_string(), times)).collect();
            let (egraphs, nodes, classes, most_nodes) = (it.stops.values().sum(), it.nodes, it.classes, it.most_nodes);
            (pass.to_string(), Searches { egraphs, nodes, classes, most_nodes, stopped })
        });
        let listed = rules.list().into_iter().map(|rule| {
            let fusewright_passes::Candidates { proposed, pruned, chosen, .. } =
                counted.rules.get(&rule.name).copied().unwrap_or_default();
            let (pass, enabled) = (rule.pass.to_string(), rules.is_enabled(&rule.name));
            (rule.name, Rule { pass, enabled, proposed, pruned, chosen })
        });
        Statistics {
            time_s: counted.times.iter().map(|(pass, time)| (pass.to_string(), time.as_secs_f64())).collect(),
            searches: searches.collect(),
            rules: listed.collect(),
            tile_searches: counted.tile_searches,
            fusion: counted.winner.to_string(),
        }
    }
}
