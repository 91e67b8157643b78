//! How long work tells its caller where it is. An observer only listens: no result depends on one.

use std::fmt;
use std::sync::Arc;

/// Where a compilation or a run is.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// What is being done, such as `choosing kernels`. A stage may come round again.
    pub stage: &'static str,
    /// The share of the stage's steps that are behind it, if their number is known.
    pub fraction: Option<f64>,
}

/// A callback for [`Progress`], or by default none. It may be called for every op, so it should be quick.
///
/// All observers compare equal, since none changes a result.
#[derive(Clone, Default)]
pub struct Observer(Option<Arc<dyn Fn(Progress) + Send + Sync>>);

impl Observer {
    /// An observer that calls this.
    pub fn new(callback: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(callback)))
    }

    /// Says that a stage of unknown length has begun.
    #[doc(hidden)]
    pub fn begin(&self, stage: &'static str) {
        self.0.iter().for_each(|callback| callback(Progress { stage, fraction: None }));
    }

    /// Says that `done` of a stage's steps are behind it.
    #[doc(hidden)]
    pub fn reach(&self, stage: &'static str, done: usize, steps: usize) {
        let progress = || Progress { stage, fraction: Some(done as f64 / steps.max(1) as f64) };
        self.0.iter().for_each(|callback| callback(progress()));
    }
}

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Observer")
    }
}

impl PartialEq for Observer {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
