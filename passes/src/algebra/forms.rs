//! Picks a few forms of a saturated program: the written one, the best by the roofline, and rivals of that.

use fusewright_graph::{Op, Role};
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::egraph::{Class, Head};
use super::problem::{Problem, WRITTEN};
use super::proposals::{Application, Proposals};
use super::whole::Whole;
use crate::Rules;
use crate::canonicalise::Known;
use crate::extract::{Score, Solution, by_shared_cost, extract};

/// The roofline decides. In a tie an added rule's right side beats its left, and otherwise what was written stays.
const WORK: f64 = (1 << 24) as f64;
const MATCHED: Score = 1 << 16;
const NEW: Score = 1 << 4;

/// What a built-in rule makes must gain this much, since every form costs a search for kernels.
const HANDICAP: f64 = 1.02;

/// Work at load only breaks ties.
const AT_LOAD: f64 = 1e-6;

/// A rival may cost this many times what it replaces, by the roofline. Real kernels lose about as much to theirs.
const SLACK: Score = 4;

/// The most rivals for one value.
const RIVALS: usize = 2;

/// The forms of one e-graph.
pub(super) struct Forms {
    pub problem: Problem,
    /// By node.
    pub costs: Vec<Score>,
    /// The nodes of each application that is forced, and of each that a chip may like better than the roofline does.
    forced: Vec<Vec<usize>>,
    speculative: Vec<Vec<usize>>,
}

impl Forms {
    /// `speculates` says of a rule whether its proposals are rivals.
    pub fn new(whole: &Whole, proposals: &Proposals, rules: &Rules, speculates: impl Fn(&str) -> bool) -> Self {
        let roots = whole.graph.outputs().iter().map(|output| whole.class(output.value)).collect_vec();
        let mut problem = Problem::new(&whole.egraph, whole.graph.len(), &roots, |term| whole.operands(term));
        let nodes = |bundle: &[Application]| bundle.iter().map(|it| problem.node(it.equal)).collect_vec();
        let of_rules =
            |holds: &dyn Fn(&str) -> bool| proposals.bundles().filter(|it| holds(it[0].rule)).map(nodes).collect();
        let (forced, speculative) = (of_rules(&|rule| rules.is_forced(rule)), of_rules(&speculates));
        let bundles = proposals.bundles().filter(|bundle| bundle.len() > 1).map(nodes).collect();
        problem.choices.bundles = bundles;

        let by_added = |application: &&Application| rules.is_added(application.rule);
        let matched: FxHashSet<_> =
            proposals.all().iter().filter(by_added).map(|it| problem.number(it.class)).collect();
        let work = work(whole);
        let cost = |node: usize| {
            let (age, is_matched) = (problem.age(node), matched.contains(&problem.choices.class_of(node)));
            let is_built_in = proposals.maker(age).is_some_and(|maker| !by_added(&&proposals.all()[maker]));
            match age < whole.graph.len() {
                true => (work[age] * WORK) as Score + MATCHED * Score::from(is_matched),
                false => (work[age] * WORK * if is_built_in { HANDICAP } else { 1.0 }) as Score + NEW,
            }
        };
        Self { costs: (0..problem.len()).map(cost).collect(), problem, forced, speculative }
    }

    /// The written form, the leading one, and then rivals, which differ from the leading one in many places at once.
    pub fn solutions<'s>(&'s self) -> Vec<Solution<'s>> {
        let (choices, mut costs) = (&self.problem.choices, self.costs.clone());
        let written = by_shared_cost(choices, &mut costs, WRITTEN);
        let mut solutions = vec![written, extract(choices, &mut costs, &[0, WRITTEN]).0];
        let classes = |nodes: &[usize]| nodes.iter().map(|&node| choices.class_of(node)).collect_vec();
        let mut fixed = FxHashSet::default();
        for nodes in self.forced.iter().filter(|nodes| fixed.insert(choices.class_of(nodes[0]))) {
            solutions.iter_mut().for_each(|solution| _ = solution.force(nodes, &costs, |_, _| true));
        }
        let is_open = |nodes: &[usize], solution: &Solution| {
            let is_free = |class: &usize| solution.node(*class).is_some() && !fixed.contains(class);
            classes(nodes).iter().all(is_free) && !nodes.iter().all(|&node| solution.is_live(node))
        };
        // Takes what it can of the waiting applications, and leaves those that must wait for another rival.
        let rival_of = |solution: &Solution<'s>, waiting: &mut Vec<&Vec<usize>>| {
            let (mut rival, mut taken) = (solution.clone(), FxHashSet::default());
            waiting.retain(|nodes| {
                let must_wait =
                    classes(nodes).iter().any(|class| taken.contains(class) || rival.node(*class).is_none());
                if !must_wait && rival.force(nodes, &costs, |entering, leaving| entering <= SLACK * leaving) {
                    taken.extend(classes(nodes));
                }
                must_wait
            });
            (!taken.is_empty()).then_some(rival)
        };
        let (mut waiting, hidden): (Vec<_>, Vec<_>) =
            self.speculative.iter().partition(|it| is_open(it, &solutions[1]));
        for _ in 0..RIVALS {
            let Some(rival) = rival_of(&solutions[1], &mut waiting) else { continue };
            // A rival may pay only with the applications that it has brought to light.
            let is_new = |nodes: &&Vec<usize>| is_open(nodes, &rival) && solutions[1].node(classes(nodes)[0]).is_none();
            let further = rival_of(&rival, &mut hidden.iter().copied().filter(is_new).collect());
            solutions.extend([rival].into_iter().chain(further));
        }
        solutions
    }
}

/// What each node costs a run, by age. Work on weights that load time cannot take over falls on each run's readers.
fn work(whole: &Whole) -> Vec<f64> {
    let (g, roofline) = (&whole.egraph, whole.roofline);
    let (mut work, mut deferred) = (Vec::new(), Vec::<f64>::new());
    for (age, term) in g.egg.nodes().iter().enumerate() {
        let (facts, operands) = (g.facts(Class::from(age)), egg::Language::children(term));
        let types = operands.iter().map(|&x| g.ty(x)).collect::<smallvec::SmallVec<[_; 3]>>();
        let own = match g.head(term) {
            Head::Op(op, _) => roofline.op(op, &types, &facts.ty),
            Head::Leaf(..) if whole.graph.role(whole.origin(age)) == Some(Role::Input) => roofline.read(&facts.ty),
            Head::Leaf(..) => 0.0,
        };
        let below: f64 = operands.iter().map(|&x| deferred.get(usize::from(x)).unwrap_or(&0.0)).sum();
        let runs = facts.known == Known::AtRun || operands.iter().any(|&x| g.facts(x).known == Known::AtRun);
        let is_constant = facts.known == Known::Always && !matches!(g.head(term), Head::Op(Op::Dot(_), _));
        work.push(if runs { own + below } else { own * AT_LOAD });
        deferred.push(if runs || is_constant || facts.replaces_weights() { 0.0 } else { (own + below).min(1e20) });
    }
    work
}
