//! Kernel source and its compile-time settings.

use std::borrow::Cow;
use std::fmt::Display;

use crate::kernels;

/// HIP C++ source whose kernels are `extern "C"`. It can include the crate's own headers by their
/// path under `kernels/`, as in `#include "platform.h"`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Program {
    source: Cow<'static, str>,
    defines: Vec<String>,
}

impl Program {
    /// A program with this source.
    pub fn new(source: impl Into<Cow<'static, str>>) -> Self {
        Self {
            source: source.into(),
            defines: Vec::new(),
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

    pub(super) fn source(&self) -> &str {
        &self.source
    }

    pub(super) fn defines(&self) -> &[String] {
        &self.defines
    }

    /// The path and text of each of our files that the source reaches.
    pub(super) fn headers(&self) -> Vec<(&'static str, &'static str)> {
        let mut headers = Vec::new();
        let mut unread = vec![self.source()];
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
