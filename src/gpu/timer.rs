//! A Python process that holds the arguments on the GPU, and runs what it is asked to. `timer.py` is its program.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::{env, fs};

use indexmap::IndexSet;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::TempDir;

const SCRIPTS: [(&str, &str); 2] = [("timer.py", include_str!("timer.py")), ("peers.py", include_str!("peers.py"))];

pub(super) struct Timer {
    /// What the process has warned of.
    pub warnings: IndexSet<String>,
    child: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
    folder: TempDir,
    files: usize,
}

impl Timer {
    /// Starts `FUSEWRIGHT_PYTHON`, or else `python3`.
    pub fn start() -> Result<Self, String> {
        let python = env::var_os("FUSEWRIGHT_PYTHON").filter(|it| !it.is_empty()).unwrap_or_else(|| "python3".into());
        let folder = tempfile::Builder::new().prefix("fusewright-").tempdir().map_err(unwritten)?;
        SCRIPTS.iter().try_for_each(|(name, text)| fs::write(folder.path().join(name), text)).map_err(unwritten)?;
        let log = fs::File::create(folder.path().join("log")).map_err(unwritten)?;
        let mut command = Command::new(&python);
        command.arg(folder.path().join(SCRIPTS[0].0)).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log);
        let mut child = command.spawn().map_err(|cause| format!("`{}` does not start: {cause}", python.display()))?;
        let (requests, replies) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        Ok(Self { warnings: IndexSet::new(), child, requests, replies: BufReader::new(replies), folder, files: 0 })
    }

    /// Saves a module where the process can read it. Triton reads a kernel's source, so no file is written twice.
    pub fn save(&mut self, text: &str) -> Result<String, String> {
        self.files += 1;
        let path = self.folder.path().join(format!("module{}.py", self.files));
        fs::write(&path, text).map_err(unwritten)?;
        Ok(path.to_string_lossy().into_owned())
    }

    /// Calls a method of the script's `Timer` with these keywords.
    pub fn ask<T: DeserializeOwned>(&mut self, method: &str, keywords: &Value) -> Result<T, String> {
        self.ask_with(method, keywords, &[])
    }

    /// Adds the next of the program's arguments.
    pub fn send(&mut self, data: &[u8]) -> Result<(), String> {
        self.ask_with("receive", &json!({ "size": data.len() }), data)
    }

    fn ask_with<T: DeserializeOwned>(&mut self, method: &str, keywords: &Value, data: &[u8]) -> Result<T, String> {
        let (request, mut line) = (format!("{}\n", json!([method, keywords])), String::new());
        let sent = [request.as_bytes(), data].iter().try_for_each(|part| self.requests.write_all(part));
        let reply =
            sent.and_then(|()| self.replies.read_line(&mut line)).ok().and_then(|_| serde_json::from_str(&line).ok());
        let (outcome, warnings): (Result<T, String>, Vec<String>) = reply.ok_or_else(|| self.last_words())?;
        self.warnings.extend(warnings);
        outcome
    }

    /// Why the process gave no reply.
    fn last_words(&mut self) -> String {
        let _ = self.child.kill();
        let status = self.child.wait().map(|status| status.to_string()).unwrap_or_default();
        let log = fs::read(self.folder.path().join("log")).unwrap_or_default();
        let last = String::from_utf8_lossy(&log).lines().rfind(|line| !line.trim().is_empty()).map(str::to_owned);
        format!("Python stopped: {}", last.unwrap_or(status))
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn unwritten(cause: io::Error) -> String {
    format!("a temporary file cannot be written: {cause}")
}
