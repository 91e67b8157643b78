//! Puts off the signals that end a process, for as long as it has drafts on disk.

use std::ffi::c_int;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, LazyLock};

use signal_hook::consts;
use signal_hook::{flag, low_level};

/// While it lives, a signal is only noted. Dropping it lets that signal end the process as usual.
pub struct Deferral(&'static Flags);

struct Flags {
    may_end: Arc<AtomicBool>,
    /// A signal's number, or 0.
    caught: Arc<AtomicUsize>,
}

/// Handlers cannot be removed, so none is installed before there is something to write.
static FLAGS: LazyLock<Flags> = LazyLock::new(|| {
    let flags = Flags { may_end: Arc::new(true.into()), caught: Arc::default() };
    // Where a handler is refused, a signal may leave a draft, and the old file is still whole.
    let defer = |signal: c_int| {
        let _ = flag::register_conditional_default(signal, Arc::clone(&flags.may_end))
            .and_then(|_| flag::register_usize(signal, Arc::clone(&flags.caught), signal as usize));
    };
    consts::TERM_SIGNALS.iter().copied().for_each(defer);
    #[cfg(unix)]
    {
        defer(consts::SIGHUP);
        // Once this is caught, a write past `ulimit -f` fails as on a full disk.
        let _ = flag::register(consts::SIGXFSZ, Arc::default());
    }
    flags
});

impl Deferral {
    pub fn begin() -> Self {
        FLAGS.may_end.store(false, SeqCst);
        Self(&FLAGS)
    }

    pub fn is_interrupted(&self) -> bool {
        self.0.caught.load(SeqCst) != 0
    }
}

impl Drop for Deferral {
    fn drop(&mut self) {
        self.0.may_end.store(true, SeqCst);
        if self.is_interrupted() {
            let _ = low_level::emulate_default_handler(self.0.caught.load(SeqCst) as c_int);
        }
    }
}
