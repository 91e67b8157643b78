//! The ops that must read a table before an update overwrites it.

use fusewright_graph::{Graph, Id, Op};
use fusewright_kernel::is_fusible;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

/// The most tables of which one value counts as a view, which keeps the analysis linear.
const MOST_VIEWED: usize = 8;

/// For each buffer that is updated, its last update and its other readers.
///
/// An op also counts as a reader if it reads a *view* of the buffer: an alias, a broadcast, or a light op's result that
/// is larger than the table. Storing a view would cost more than the copy that it could spare.
pub(crate) struct Readers<'a> {
    graph: &'a Graph,
    /// See [`buffers`].
    buffers: Vec<Id>,
    /// By buffer.
    updates: FxHashMap<Id, Id>,
    /// By update.
    readers: FxHashMap<Id, Vec<Id>>,
    /// By view, the updates of the buffers that it shows.
    views: FxHashMap<Id, SmallVec<[Id; 2]>>,
}

/// By value, the one whose buffer it shares: itself, unless it is a reshape or a barrier.
pub(crate) fn buffers(graph: &Graph) -> Vec<Id> {
    let mut buffers: Vec<Id> = Vec::with_capacity(graph.len());
    for id in graph.ids() {
        let is_alias = matches!(graph[id].op, Op::Reshape(_) | Op::Barrier);
        buffers.push(if is_alias { buffers[graph[id].operands[0].index()] } else { id });
    }
    buffers
}

impl<'a> Readers<'a> {
    /// Only the nodes that are `live` count.
    pub fn new(graph: &'a Graph, is_live: impl Fn(Id) -> bool) -> Self {
        let (buffers, live) = (buffers(graph), || graph.ids().filter(|&id| is_live(id)));
        let writes = live().filter(|&id| graph[id].op.writes_in_place());
        let updates = writes.map(|id| (buffers[graph[id].operands[0].index()], id)).collect();
        let mut this = Self { graph, buffers, updates, readers: FxHashMap::default(), views: FxHashMap::default() };
        if !this.updates.is_empty() {
            live().for_each(|id| this.visit(id));
        }
        this
    }

    /// The value whose buffer holds this one.
    pub fn buffer(&self, value: Id) -> Id {
        self.buffers[value.index()]
    }

    /// Whether an update is the last of its table's, and none of the table's readers needs its result.
    pub fn can_run_before(&self, update: Id) -> bool {
        self.update_of(self.graph[update].operands[0]) == Some(update) && !self.need(self.of(update), update)
    }

    /// Whether `op` reads a table that is overwritten by the time `later` is computed.
    pub fn is_too_late(&self, op: Id, later: Id) -> bool {
        self.awaiting(op).any(|update| self.need(&[later], update))
    }

    /// Whether a kernel with these inputs and roots can run before or after each update, as it must.
    ///
    /// A table's reader may be fused into a kernel that needs any value computed after it. So an update shares a kernel
    /// with work of another kind only if that kernel waits for all the readers anyway.
    pub fn allow_kernel(&self, inputs: &[Id], roots: &[Id]) -> bool {
        let is_overwritten = |update| roots.contains(&update) || self.need(inputs, update);
        let follows_readers = |&update: &Id| {
            let readers = self.of(update);
            let ancestors = readers.first().map(|&first| self.ancestors(roots, first)).unwrap_or_default();
            readers.iter().all(|reader| ancestors.contains(reader))
        };
        !inputs.iter().filter_map(|&input| self.update_of(input)).any(is_overwritten)
            && (roots.iter().all(|&root| self.graph[root].op.writes_in_place()) || roots.iter().all(follows_readers))
    }

    fn visit(&mut self, id: Id) {
        let (graph, is_alias) = (self.graph, self.buffer(id) != id);
        let (node, mut shown) = (&graph[id], SmallVec::<[Id; 2]>::from_iter(self.update_of(id)));
        let is_light = is_fusible(&node.op) && !node.op.is_fold() && !node.op.writes_in_place();
        for update in self.awaiting(id).collect::<SmallVec<[_; 4]>>() {
            let is_larger = is_light && node.ty.bytes() > graph[update].ty.bytes();
            let is_view = is_alias || is_larger || matches!(node.op, Op::Broadcast { .. });
            shown.extend((is_view && !shown.contains(&update) && shown.len() < MOST_VIEWED).then_some(update));
            let readers = self.readers.entry(update).or_default();
            readers.extend((!is_alias && readers.last() != Some(&id)).then_some(id));
        }
        if !shown.is_empty() {
            self.views.insert(id, shown);
        }
    }

    /// The updates that wait for an op. An earlier update of the same table is given a copy, which needs nothing else.
    fn awaiting(&self, op: Id) -> impl Iterator<Item = Id> {
        let node = &self.graph[op];
        // Naming an op's further result does not read its first.
        let unread = usize::from(node.op.writes_in_place() || matches!(node.op, Op::Result(_)));
        node.operands[unread..].iter().filter_map(|operand| self.views.get(operand)).flatten().copied()
    }

    /// In order of id.
    fn of(&self, update: Id) -> &[Id] {
        self.readers.get(&update).map_or(&[], Vec::as_slice)
    }

    fn update_of(&self, value: Id) -> Option<Id> {
        self.updates.get(&self.buffer(value)).copied()
    }

    /// Whether one of the values is `needed`, or is computed from it.
    fn need(&self, values: &[Id], needed: Id) -> bool {
        self.ancestors(values, needed).contains(&needed)
    }

    /// The values and all that they are computed from, as far back as `earliest`.
    fn ancestors(&self, values: &[Id], earliest: Id) -> FxHashSet<Id> {
        let (mut found, mut pending) = (FxHashSet::default(), values.to_vec());
        while let Some(id) = pending.pop() {
            if id >= earliest && found.insert(id) {
                pending.extend(&self.graph[id].operands);
            }
        }
        found
    }
}
