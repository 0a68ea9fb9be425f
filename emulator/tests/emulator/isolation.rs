//! Runs a test's body in a process of its own, which has its own settings and may die.

use std::process::{Command, Output};

type Settings<'a> = &'a [(&'a str, &'a str)];

const CASE: &str = "ISOLATED_CASE";

/// In the child, runs the body that it was started for. In the parent, returns the child's output.
#[track_caller]
fn isolate(settings: Settings, body: impl FnOnce()) -> Option<Output> {
    let case = format!("{} {settings:?}", std::panic::Location::caller());
    if let Ok(wanted) = std::env::var(CASE) {
        if wanted == case {
            body();
            println!("{CASE} ended");
            std::process::exit(0);
        }
        return None;
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args([
        "--exact",
        "--nocapture",
        std::thread::current().name().unwrap(),
    ]);
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("EMULATOR_")) {
        child.env_remove(name);
    }
    Some(
        child
            .envs(settings.iter().copied())
            .env(CASE, case)
            .output()
            .unwrap(),
    )
}

#[track_caller]
pub fn passes(settings: Settings, body: impl FnOnce()) {
    if let Some(output) = isolate(settings, body) {
        let ended = String::from_utf8_lossy(&output.stdout).contains(CASE);
        assert!(ended, "{}", String::from_utf8_lossy(&output.stderr));
    }
}

#[track_caller]
pub fn dies_saying(settings: Settings, words: &str, body: impl FnOnce()) {
    if let Some(output) = isolate(settings, body) {
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && message.contains(words),
            "{message}"
        );
    }
}
