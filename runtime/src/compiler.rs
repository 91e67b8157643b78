//! Finds the C compiler, and turns C into the bytes of a shared library.

use std::process::{Command, Stdio};
use std::{env, fs, io, thread};

use crate::{NativeError, Result, system};

/// `-ffast-math` would drop infinities and NaN, and would make the whole process flush subnormals to zero.
/// These come after the user's own flags, so they also undo one in `CC`.
const FLAGS: [&str; 6] = ["-O2", "-fPIC", "-fno-fast-math", "-fno-math-errno", "-ffp-contract=off", "-pthread"];

/// How a compiler is told to use all that this CPU has.
const FOR_THIS_CPU: Option<&str> = match () {
    () if cfg!(any(target_arch = "x86_64", target_arch = "x86")) => Some("-march=native"),
    () if cfg!(any(target_arch = "aarch64", target_arch = "arm", target_arch = "powerpc64")) => Some("-mcpu=native"),
    () => None,
};

/// The least C that is worth a process of its own, since each part parses the whole file.
const PART_BYTES: usize = 24 << 10;

pub(crate) struct Compiler {
    /// `CC` as the user wrote it.
    name: String,
    /// The program, and all the flags.
    words: Vec<String>,
    /// The macros that it defines under those flags. They name its version and each feature of the CPU that it will use.
    macros: Vec<u8>,
}

impl Compiler {
    /// The compiler that `CC` names, or else the first of the usual ones that starts.
    pub fn find() -> Result<Self> {
        match env::var_os("CC").map(|name| name.to_string_lossy().trim().to_owned()).filter(|name| !name.is_empty()) {
            Some(name) => Self::named(&name),
            None => Self::named("cc")
                .or_else(|first| ["gcc", "clang"].iter().find_map(|it| Self::named(it).ok()).ok_or(first)),
        }
    }

    /// `name` is a path, or a command whose words are split as a shell would split them.
    pub fn named(name: &str) -> Result<Self> {
        let words = if std::path::Path::new(name).is_file() { Some(vec![name.to_owned()]) } else { shlex::split(name) };
        let Some(mut words) = words.filter(|words| !words.is_empty()) else {
            return Err(NativeError::NoCompiler {
                command: name.to_owned(),
                cause: io::Error::other("it is no command"),
            });
        };
        let names_a_cpu = words.iter().any(|word| word.starts_with("-march=") || word.starts_with("-mcpu="));
        words.extend(FLAGS.into_iter().chain(FOR_THIS_CPU.filter(|_| !names_a_cpu)).map(str::to_owned));
        let mut compiler = Self { name: name.to_owned(), words, macros: Vec::new() };
        compiler.macros = compiler.run(|command| command.args(["-E", "-dM", "-x", "c", "-"]))?;
        Ok(compiler)
    }

    /// All but the source that decides what [`build`](Self::build) gives.
    pub fn identity(&self) -> impl Iterator<Item = &[u8]> {
        self.words.iter().map(String::as_bytes).chain([&self.macros[..]])
    }

    /// Compiles a large file in parts, on all cores.
    pub fn build(&self, source: &str) -> Result<Vec<u8>> {
        let scratch = system::scratch_in(&env::temp_dir())?;
        let (file, library) = (scratch.path().join("model.c"), scratch.path().join("model.so"));
        fs::write(&file, source).map_err(NativeError::Scratch)?;
        let parts = (source.len() / PART_BYTES).clamp(1, system::cores());
        let object = |part: usize| scratch.path().join(format!("part{part}.o"));
        let compile = |part: usize| {
            let which = [format!("-DFW_PARTS={parts}"), format!("-DFW_PART={part}")];
            self.run(|command| command.args(which).arg("-c").arg(&file).arg("-o").arg(object(part)))
        };
        thread::scope(|scope| {
            let start = |part| thread::Builder::new().spawn_scoped(scope, move || compile(part)).map_err(|_| part);
            let others: Vec<_> = (1..parts).map(start).collect();
            compile(0)?;
            others.into_iter().try_for_each(|other| match other {
                Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map(drop),
                Err(part) => compile(part).map(drop),
            })
        })?;
        self.run(|command| command.arg("-shared").args((0..parts).map(object)).arg("-lm").arg("-o").arg(&library))?;
        fs::read(&library).map_err(|cause| self.failure(format!("it wrote no library: {cause}")))
    }

    /// What the compiler prints, given some more arguments.
    fn run(&self, arguments: impl FnOnce(&mut Command) -> &mut Command) -> Result<Vec<u8>> {
        let output = arguments(Command::new(&self.words[0]).args(&self.words[1..])).stdin(Stdio::null()).output();
        let output = output.map_err(|cause| NativeError::NoCompiler { command: self.name.clone(), cause })?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let complaints = String::from_utf8_lossy(&output.stderr);
        let first = complaints.lines().find(|line| line.contains("error")).or(complaints.lines().next());
        Err(self.failure(first.map_or_else(|| output.status.to_string(), str::to_owned)))
    }

    fn failure(&self, message: String) -> NativeError {
        NativeError::Compiler { command: self.name.clone(), message }
    }
}
