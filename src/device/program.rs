//! Kernel source and its compile-time settings.

use std::any::TypeId;
use std::borrow::Cow;
use std::fmt::Display;
use std::hash::{Hash, Hasher};

use super::Assertions;
use crate::kernels;

/// HIP C++ source whose kernels are `extern "C"`. It can include the crate's own headers by their
/// path under `kernels/`, as in `#include "platform.h"`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Program {
    source: Cow<'static, str>,
    defines: Vec<String>,
    abi: Option<Abi>,
}

/// What Rust expects of a program's kernels. It is spelled out only for a compile, since every
/// launch looks its program up.
#[derive(Debug, Clone, Copy)]
struct Abi {
    /// The type that declares the kernels.
    owner: TypeId,
    assert: fn(&mut Assertions),
}

impl PartialEq for Abi {
    fn eq(&self, other: &Self) -> bool {
        self.owner == other.owner
    }
}

impl Eq for Abi {}

impl Hash for Abi {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.owner.hash(state);
    }
}

impl Program {
    /// A program with this source.
    pub fn new(source: impl Into<Cow<'static, str>>) -> Self {
        Self {
            source: source.into(),
            defines: Vec::new(),
            abi: None,
        }
    }

    /// The program in one of the crate's kernel files.
    pub(crate) fn file(path: &str) -> Self {
        Self::new(format!("#include \"{path}\"\n"))
    }

    /// Sets a preprocessor macro.
    #[must_use]
    pub fn define(mut self, name: &str, value: impl Display) -> Self {
        self.defines.push(format!("-D{name}={value}"));
        self
    }

    /// The same program, followed by what `assert` adds. `Owner` identifies those assertions.
    pub(crate) fn with_assertions<Owner: 'static>(self, assert: fn(&mut Assertions)) -> Self {
        let owner = TypeId::of::<Owner>();
        let abi = Some(Abi { owner, assert });
        Self { abi, ..self }
    }

    pub(super) fn source(&self) -> String {
        let assertions = self.abi.map(|abi| {
            let mut assertions = Assertions::default();
            (abi.assert)(&mut assertions);
            assertions.into_source()
        });
        format!("{}{}", self.source, assertions.unwrap_or_default())
    }

    pub(super) fn defines(&self) -> &[String] {
        &self.defines
    }

    /// The path and text of each of our files that the source reaches.
    pub(super) fn headers(&self) -> Vec<(&'static str, &'static str)> {
        let mut headers = Vec::new();
        let source = self.source();
        let mut unread = vec![source.as_str()];
        while let Some(text) = unread.pop() {
            for file in kernels::FILES {
                if !headers.contains(file) && text.contains(file.0) {
                    headers.push(*file);
                    unread.push(file.1);
                }
            }
        }
        headers
    }
}
