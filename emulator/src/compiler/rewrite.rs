//! Turns the three HIP constructs that no macro can express into C++ for `runtime.h`.
//!
//! | HIP | C++ |
//! |---|---|
//! | `__global__ void __launch_bounds__(N) f(…) {…}` | `f`, exported, and its `emulator_kernel_f` |
//! | `__shared__ T x[N];` | A static, declared to the block that reaches it |
//! | `extern __shared__ T x[];` | A static pointer to the launch's shared bytes |
//!
//! Whatever it cannot make sense of stays as it is, for the C++ compiler to report.

use std::ops::Range;

use super::tokens::{Token, closing, find_outside_brackets, is_word, tokenize};

const EXPORTED: &str = "__attribute__((visibility(\"default\")))";

pub fn rewrite(source: &str) -> String {
    let tokens = tokenize(source);
    let mut rewriter = Rewriter {
        output: tokens.iter().map(|token| token.text.to_owned()).collect(),
        uses_volatile: tokens.iter().any(|token| token.text == "volatile"),
        tokens: &tokens,
    };
    for (index, token) in tokens.iter().enumerate() {
        match token.text {
            "__global__" => rewriter.kernel(index),
            "__shared__" => rewriter.shared(index),
            _ => None,
        };
    }
    tokens
        .iter()
        .zip(&rewriter.output)
        .flat_map(|(token, text)| [token.gap, text])
        .chain(["\n"])
        .collect()
}

struct Rewriter<'a> {
    tokens: &'a [Token<'a>],
    /// What stands in for each token.
    output: Vec<String>,
    uses_volatile: bool,
}

impl<'a> Rewriter<'a> {
    fn text(&self, index: usize) -> &'a str {
        self.tokens.get(index).map_or("", |token| token.text)
    }

    fn find(&self, start: usize, wanted: &[&str]) -> Option<usize> {
        find_outside_brackets(self.tokens, start, |index| {
            wanted.contains(&self.text(index))
        })
    }

    fn find_within(&self, range: Range<usize>, wanted: &str) -> Option<usize> {
        range.into_iter().find(|&index| self.text(index) == wanted)
    }

    fn declaration_start(&self, inside: usize) -> usize {
        (0..inside)
            .rfind(|&index| matches!(self.text(index), ";" | "{" | "}"))
            .map_or(0, |index| index + 1)
    }

    fn erase(&mut self, range: Range<usize>) {
        self.output[range].fill(String::new());
    }

    fn kernel(&mut self, marker: usize) -> Option<()> {
        let head = self.declaration_start(marker)..self.find(marker, &["{", ";"])?;
        let is_name = |index| {
            self.text(index + 1) == "("
                && !matches!(self.text(index), "__launch_bounds__" | "__attribute__")
        };
        let name = self.text(find_outside_brackets(self.tokens, marker, is_name)?);
        self.output[marker] = format!("__attribute__((noinline)) {EXPORTED}");

        let mut bounds = "1024".to_owned();
        if let Some(start) = self.find_within(head.clone(), "__launch_bounds__") {
            let close = closing(self.tokens, start + 1)?;
            let arguments = &self.tokens[start + 2..close];
            bounds = arguments
                .iter()
                .flat_map(|token| [if token.gap.is_empty() { "" } else { " " }, token.text])
                .collect();
            self.erase(start..close + 1);
        }
        if self.text(head.end) == "{" && self.find_within(head.clone(), "template").is_none() {
            self.output[closing(self.tokens, head.end)?] += &format!(
                " extern \"C\" {EXPORTED} const ::emulator::Descriptor emulator_kernel_{name} = \
                 ::emulator::describe<{name}>({}, {bounds});",
                self.uses_volatile
            );
        }
        Some(())
    }

    fn shared(&mut self, marker: usize) -> Option<()> {
        let start = self.declaration_start(marker);
        let end = self.find(marker, &[";"])?;
        let names = self.declared_names(marker..end);
        let external = self.find_within(start..end, "extern");

        self.erase(marker..marker + 1);
        if self.find_within(start..end, "static").is_none() {
            // `alignas` must come before `static`.
            let is_aligned = self.text(marker + 1) == "alignas";
            let last_prefix = if is_aligned {
                closing(self.tokens, marker + 2)?
            } else {
                marker
            };
            self.output[last_prefix] += " static";
        }
        for index in names {
            let name = self.text(index);
            let mut action = "declare_static";
            if let Some(external) = external {
                action = "bind_dynamic";
                self.erase(external..external + 1);
                self.erase(index + 1..closing(self.tokens, index + 1)? + 1);
                self.output[index] = format!("(*{name})");
            }
            self.output[end] += &format!(
                " const ::emulator::Shared emulator_{name}([] {{ ::emulator::{action}({name}); }});"
            );
        }
        Some(())
    }

    /// The last word of each declarator, outside all brackets.
    fn declared_names(&self, declaration: Range<usize>) -> Vec<usize> {
        let (mut names, mut last_word, mut angles) = (Vec::new(), None, 0);
        let mut index = declaration.start;
        while index < declaration.end {
            match self.text(index) {
                "(" | "[" | "{" => index = closing(self.tokens, index).unwrap_or(index),
                "<" => angles += 1,
                ">" => angles -= 1,
                "," if angles == 0 => names.extend(last_word),
                word if word.starts_with(is_word) && word != "__attribute__" => {
                    last_word = Some(index)
                }
                _ => {}
            }
            index += 1;
        }
        names.extend(last_word);
        names
    }
}
