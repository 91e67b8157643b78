//! A whole compiled program, for one device.

use std::sync::Arc;

use fusewright_graph::Graph;
use fusewright_kernel::{Architecture, Cost, Request};

use crate::Schedule;

/// The work at load, and the work of each run.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Module {
    /// The work done once, at load. It has the written program's parameters, and reads only the weights among them.
    /// Its results are the [prepared](crate::Content::Prepared) data.
    pub load_graph: Arc<Graph>,
    /// The steps of `load_graph`, if the module was compiled for [`Codegen::C`](fusewright_kernel::Codegen::C).
    /// Other code runs the graph itself. No estimate counts them.
    pub load: Option<Schedule>,
    /// One run. Its graph takes the written program's parameters, and then the prepared data.
    pub run: Schedule,
    /// The fixed cost of starting a run.
    pub startup: Cost,
    /// The bytes of which every offset in an arena is a multiple.
    pub alignment: u64,
    /// The instruction set of the GPU that it is for.
    pub architecture: Architecture,
    /// What it was searched for.
    pub request: Request,
}

impl Module {
    /// A module with no steps at load, no cost of starting, no alignment and no architecture.
    #[doc(hidden)]
    pub fn new(load_graph: Arc<Graph>, run: Schedule, request: Request) -> Self {
        Self {
            load_graph,
            load: None,
            run,
            startup: Cost::default(),
            alignment: 1,
            architecture: Architecture::Unknown,
            request,
        }
    }
}
