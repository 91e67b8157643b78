//! A program's files, parsed, and which functions each of them sees.
//!
//! A file sees its own functions, then those of the files that it imports itself, then the prelude's. `main` and
//! names that start with `_` stay in their file.

use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use itertools::Itertools;

use super::syntax::Kind;
use super::syntax::ast::{Function, Global, Item, Name, Rule, Span, Statement};
use super::{Imported, Imports, limits, syntax};
use crate::{Diagnostic, Result, SourceFile};

pub struct Module {
    pub name: String,
    pub globals: Vec<Global>,
    pub functions: IndexMap<Box<str>, Function>,
    pub rules: Vec<Rule>,
    /// Such a file sees the prelude's private functions, and its lines appear in no error and no node's source.
    pub is_builtin: bool,
    text: String,
    line_starts: Vec<usize>,
    imports: Vec<Arc<Self>>,
}

/// Parses a file and all that it imports. Each file follows its imports, so this one is last.
pub fn load(name: &str, text: &str, kind: Kind, imports: &mut dyn Imports) -> Result<Vec<Arc<Module>>> {
    let mut loader = Loader { imports, loaded: IndexMap::new(), loading: Vec::new() };
    loader.load(Imported { name: name.to_owned(), text: text.to_owned() }, kind)?;
    Ok(loader.loaded.into_values().collect())
}

pub fn prelude() -> &'static Module {
    static PRELUDE: LazyLock<Module> = LazyLock::new(|| Module::builtin("prelude.fw", include_str!("prelude.fw")));
    &PRELUDE
}

impl Module {
    /// Parses a file that is part of the compiler.
    pub fn builtin(name: &str, text: &str) -> Self {
        let parsed = Self::parse(Imported { name: name.to_owned(), text: text.to_owned() }, Kind::Program);
        Self { is_builtin: true, ..parsed.unwrap_or_else(|error| panic!("{name} does not parse: {error}")).0 }
    }

    /// Parses a caller's file of functions, which act as built-ins and see those of `earlier`, the latest first.
    pub fn library(name: &str, text: &str, earlier: Vec<Arc<Self>>) -> Result<Self> {
        let (module, paths) = Self::parse(Imported { name: name.to_owned(), text: text.to_owned() }, Kind::Program)?;
        module.check_bodies()?;
        let bodies = module.functions.values().filter_map(|function| function.body.as_deref());
        let globals = module.globals.iter().map(|global| &global.name);
        if let Some(other) = paths.iter().chain(globals).chain(bodies.filter_map(first_declaration)).next() {
            return Err(Diagnostic::new("these functions can have no import, dim, const, weight or state")
                .label(module.file(), other.span.clone(), "")
                .help("pass what they need as an argument"));
        }
        Ok(Self { is_builtin: true, imports: earlier, ..module })
    }

    pub fn file(&self) -> SourceFile<'_> {
        SourceFile { name: &self.name, text: &self.text }
    }

    /// The line, from 1, that holds a byte.
    pub fn line(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|&start| start <= offset) + 1
    }

    pub fn signature(&self, function: &Function) -> &str {
        &self.text[function.signature.clone()]
    }

    /// The functions that other files may call.
    pub fn exports(&self) -> impl Iterator<Item = &Function> {
        self.functions.values().filter(|function| is_exported(&function.name.text))
    }

    /// The function that a name means in this file, and the file that defines it.
    pub fn function(&self, name: &str) -> Result<(&Self, &Function)> {
        if let Some(function) = self.functions.get(name) {
            return Ok((self, function));
        }
        let mut found = self.sees().filter_map(|module| Some((module, module.functions.get(name)?)));
        match (found.next().filter(|_| self.is_builtin || is_exported(name)), found.next()) {
            (Some((first, _)), Some((second, _))) if !second.is_builtin => {
                Err(Diagnostic::new(format!("`{name}` is defined in both {} and {}", first.name, second.name))
                    .help("rename one of them"))
            }
            (Some(definition), _) => Ok(definition),
            (None, _) => {
                let visible = self.functions.values().chain(self.sees().flat_map(Self::exports));
                Err(Diagnostic::new(format!("cannot find the function `{name}`"))
                    .suggest(name, visible.map(|function| &*function.name.text)))
            }
        }
    }

    fn check_bodies(&self) -> Result<()> {
        let Some(Function { name, .. }) = self.functions.values().find(|it| it.body.is_none()) else { return Ok(()) };
        Err(Diagnostic::new(format!("`{}` has no body", name.text)).label(self.file(), name.span.clone(), ""))
    }

    fn sees(&self) -> impl Iterator<Item = &Self> {
        self.imports.iter().map(|module| &**module).chain([prelude()])
    }

    /// The module without its imports, and their paths.
    fn parse(Imported { name, text }: Imported, kind: Kind) -> Result<(Self, Vec<Name>)> {
        let file = SourceFile { name: &name, text: &text };
        let (mut paths, mut globals, mut functions) = (Vec::new(), Vec::new(), IndexMap::<_, Function>::new());
        let mut rules = Vec::new();
        for item in syntax::parse(file, kind)? {
            match item {
                Item::Import(path) => paths.push(path),
                Item::Global(global) => globals.push(global),
                Item::Rule(rule) => {
                    check_distinct(file, rule.variables.iter().map(|it| &it.name))?;
                    rules.push(*rule);
                }
                Item::Function(function) => {
                    check_distinct(file, function.parameters.iter().map(|it| &it.name))?;
                    let Name { text, span } = &function.name;
                    if let Some(first) = functions.get(text) {
                        return Err(defined_twice(text, (file, span), (file, &first.name.span)));
                    }
                    functions.insert(text.clone(), function);
                }
            }
        }
        let line_starts = text.match_indices('\n').map(|(offset, _)| offset + 1).collect();
        Ok((Self { name, globals, functions, rules, is_builtin: false, text, line_starts, imports: Vec::new() }, paths))
    }
}

pub fn defined_twice(name: &str, again: (SourceFile<'_>, &Span), first: (SourceFile<'_>, &Span)) -> Diagnostic {
    let error = Diagnostic::new(format!("`{name}` is defined twice"));
    error.label(again.0, again.1.clone(), "").label(first.0, first.1.clone(), "first defined here")
}

/// The first weight or state in a block.
fn first_declaration(block: &[Statement]) -> Option<&Name> {
    block.iter().find_map(|statement| match statement {
        Statement::Declare(_, name, _) => Some(name),
        Statement::For(_, block) => first_declaration(block),
        Statement::If(arms, otherwise) => {
            arms.iter().map(|(_, block)| block).chain([otherwise]).find_map(|block| first_declaration(block))
        }
        _ => None,
    })
}

fn check_distinct<'a>(file: SourceFile<'_>, names: impl Iterator<Item = &'a Name>) -> Result<()> {
    let mut seen = IndexMap::new();
    for Name { text, span } in names {
        if let Some(first) = seen.insert(text, span) {
            return Err(defined_twice(text, (file, span), (file, first)));
        }
    }
    Ok(())
}

fn is_exported(name: &str) -> bool {
    name != "main" && !name.starts_with('_')
}

struct Loader<'a> {
    imports: &'a mut dyn Imports,
    loaded: IndexMap<String, Arc<Module>>,
    /// The chain of files whose imports are being loaded.
    loading: Vec<String>,
}

impl Loader<'_> {
    fn load(&mut self, file: Imported, kind: Kind) -> Result<Arc<Module>> {
        let (mut module, paths) = Module::parse(file, kind)?;
        module.check_bodies()?;
        self.loading.push(module.name.clone());
        for path in paths.iter().unique_by(|path| &path.text) {
            let imported = self.import(&module.name, &path.text).map_err(|error| {
                let remark = if error.labels.is_empty() { "" } else { "imported here" };
                error.label(module.file(), path.span.clone(), remark)
            })?;
            if !module.imports.iter().any(|other| Arc::ptr_eq(other, &imported)) {
                module.imports.push(imported);
            }
        }
        self.loading.pop();
        Ok(self.loaded.entry(module.name.clone()).or_insert(Arc::new(module)).clone())
    }

    fn import(&mut self, importer: &str, path: &str) -> Result<Arc<Module>> {
        let unreadable = |cause| Diagnostic::new(format!("cannot import `{path}`: {cause}"));
        let file = self.imports.resolve(importer, path).map_err(unreadable)?;
        if let Some(module) = self.loaded.get(&file.name) {
            return Ok(module.clone());
        }
        if let Some(start) = self.loading.iter().position(|name| *name == file.name) {
            return Err(Diagnostic::new(format!("`{path}` imports itself"))
                .note(format!("the cycle is {} -> {}", self.loading[start..].join(" -> "), file.name))
                .help("move what the files share into another"));
        }
        if self.loaded.len() + self.loading.len() >= limits::FILES {
            return Err(Diagnostic::new(format!("the program exceeds the limit of {} files", limits::FILES)));
        }
        self.load(file, Kind::Program)
    }
}
