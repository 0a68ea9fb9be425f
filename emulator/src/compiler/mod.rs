//! The stand-in for hipRTC: preprocess, rewrite what C++ lacks, and build a shared library.

mod rewrite;
mod tokens;

use std::io;
use std::process::Command;

use crate::error::fatal;
use crate::scratch::Scratch;
use crate::settings::SETTINGS;
use crate::{arch, module};

const HEADERS: [(&str, &str); 3] = [
    (
        ".emulator/sanitizer.h",
        include_str!("../../include/sanitizer.h"),
    ),
    (
        ".emulator/runtime.h",
        include_str!("../../include/runtime.h"),
    ),
    (
        ".emulator/builtins.h",
        include_str!("../../include/builtins.h"),
    ),
];

const PREPROCESS: &str =
    "-E -x c++ -nostdinc -I. -include .emulator/builtins.h -o .emulator/expanded.ii";
// -O1, because tests wait for the compiler, and most of a kernel's time goes to switching lanes.
const BUILD: &str = "-O1 -march=x86-64-v2 -pipe -fPIC -fvisibility=hidden -fno-exceptions -fno-rtti \
    -fno-threadsafe-statics -fno-asynchronous-unwind-tables -fno-stack-protector -fmax-errors=10 \
    -Werror=return-type -shared -nostdlib -Wl,-z,defs,-Bsymbolic -o .emulator/module.so .emulator/rewritten.ii \
    -lm -lc -lgcc";
const SANITIZE: &str = "-include .emulator/sanitizer.h -fsanitize=kernel-address,undefined \
    -fno-sanitize-recover=undefined --param=asan-globals=1 -lubsan";

pub struct Source {
    pub name: String,
    pub text: String,
    /// Names and contents.
    pub headers: Vec<(String, String)>,
}

/// Returns a code object, or the compiler's messages as the error.
pub fn compile(source: &Source, options: &[String]) -> io::Result<Vec<u8>> {
    let with_prefix = |prefix| {
        options
            .iter()
            .filter_map(move |option| option.strip_prefix(prefix))
    };
    let arch = with_prefix("--offload-arch=")
        .next_back()
        .ok_or_else(|| io::Error::other("no --offload-arch"))?;
    if !arch::is_known(arch) {
        fatal(format_args!(
            "hipRTC ends the process on an architecture that it does not know, such as {arch}"
        ));
    }
    let standard = format!(
        "-std={}",
        with_prefix("-std=").next_back().unwrap_or("c++17")
    );

    let scratch = Scratch::new()?;
    let headers = source
        .headers
        .iter()
        .map(|(name, text)| (name.as_str(), text.as_str()));
    for (name, text) in headers.chain(HEADERS) {
        if name.starts_with('/') || name.split('/').any(|part| part == "..") {
            return Err(io::Error::other(format!(
                "the header name {name:?} leaves the program's folder"
            )));
        }
        scratch.write(name, text)?;
    }
    scratch.write(
        ".program",
        format!("#line 1 {:?}\n{}\n", source.name, source.text),
    )?;

    let compiler = |arguments: &str| {
        let mut command = Command::new("g++");
        command
            .current_dir(scratch.path())
            .arg(&standard)
            .args(arguments.split_whitespace());
        command.args(SANITIZE.split_whitespace().filter(|_| SETTINGS.sanitize));
        command
    };
    run(compiler(PREPROCESS)
        .arg(format!("-DEMULATOR_LANES={}", arch::wave_lanes(arch)))
        .arg(format!("-D__{}__", arch::without_features(arch)))
        .args(
            options
                .iter()
                .filter(|option| option.starts_with("-D") || option.starts_with("-U")),
        )
        .arg(".program"))?;
    let expanded = std::fs::read_to_string(scratch.path().join(".emulator/expanded.ii"))?;
    scratch.write(".emulator/rewritten.ii", rewrite::rewrite(&expanded))?;
    run(&mut compiler(BUILD))?;
    Ok(module::code_object(
        arch,
        &std::fs::read(scratch.path().join(".emulator/module.so"))?,
    ))
}

fn run(command: &mut Command) -> io::Result<()> {
    let output = command
        .output()
        .map_err(|error| io::Error::other(format!("the emulator needs g++: {error}")))?;
    if !output.status.success() {
        return Err(io::Error::other(String::from_utf8_lossy(&output.stderr)));
    }
    Ok(())
}
