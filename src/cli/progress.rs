//! A line on the terminal that says where a long command is. It is gone before anything else is printed.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::{Observer, Progress};

/// A command that ends sooner shows nothing.
const PATIENCE: Duration = Duration::from_secs(1);
const FRAME: Duration = Duration::from_millis(100);
const STEPS: u64 = 100;

/// Does `work`, and shows what it tells its observer, unless nobody is watching or the output is for a program.
pub fn shown<T>(is_json: bool, work: impl FnOnce(&Observer) -> T) -> T {
    if is_json || !io::stderr().is_terminal() {
        return work(&Observer::default());
    }
    let latest = Arc::new(Mutex::new(None));
    let observer = Observer::new({
        let latest = Arc::clone(&latest);
        move |progress| *latest.lock().unwrap_or_else(PoisonError::into_inner) = Some(progress)
    });
    observer.begin("reading");
    thread::scope(|scope| {
        let (_working, ended) = mpsc::channel();
        // Without a thread there is no line, and the work is done all the same.
        let _ = thread::Builder::new().spawn_scoped(scope, move || draw(&latest, &ended));
        work(&observer)
    })
}

/// Draws the latest progress until the channel closes.
fn draw(latest: &Mutex<Option<Progress>>, ended: &Receiver<()>) {
    let start = Instant::now();
    let lasts = |time| ended.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
    if !lasts(PATIENCE) {
        return;
    }
    let style = |template| ProgressStyle::with_template(template).expect("the template is valid").progress_chars("=> ");
    let (open, measured) = (style("{elapsed:>3} {msg}"), style("{elapsed:>3} {msg} [{bar:24}] {percent}%"));
    let bar = ProgressBar::new(STEPS).with_elapsed(start.elapsed());
    loop {
        let progress = *latest.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(Progress { stage, fraction, .. }) = progress {
            bar.set_style(if fraction.is_some() { measured.clone() } else { open.clone() });
            bar.set_message(stage);
            bar.set_position((fraction.unwrap_or(0.0) * STEPS as f64) as u64);
        }
        if !lasts(FRAME) {
            return bar.finish_and_clear();
        }
    }
}
