//! Keeps a run going, past faults and slow inputs.

use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};
use std::{env, fs};

use libfuzzer_sys::Corpus;

/// The folder that `FINDINGS` names. Without it, the first panic ends the run.
static FOLDER: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let folder = env::var_os("FINDINGS")?;
    panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(|it| format!("{}-{}", it.file().replace(['/', '.'], "_"), it.line()));
        *LAST.lock().unwrap() = (place.unwrap_or_default(), panic.to_string());
    }));
    Some(folder.into())
});

/// The place and the message of the last panic.
static LAST: Mutex<(String, String)> = Mutex::new((String::new(), String::new()));

/// Checks an input. A slow one stays out of the corpus, where its mutants would take up the whole run.
pub fn attempt(data: &[u8], check: impl FnOnce(&[u8])) -> Corpus {
    let start = Instant::now();
    catch(data, check);
    if start.elapsed() < Duration::from_secs(1) { Corpus::Keep } else { Corpus::Reject }
}

/// For each place that panics, the folder keeps the shortest input and its message.
fn catch(data: &[u8], check: impl FnOnce(&[u8])) {
    let Some(folder) = &*FOLDER else { return check(data) };
    if panic::catch_unwind(AssertUnwindSafe(|| check(data))).is_err() {
        let (place, message) = &*LAST.lock().unwrap();
        let path = folder.join(place);
        if !fs::metadata(&path).is_ok_and(|kept| kept.len() <= data.len() as u64) {
            fs::write(&path, data).unwrap();
            fs::write(path.with_extension("txt"), message).unwrap();
        }
    }
}
