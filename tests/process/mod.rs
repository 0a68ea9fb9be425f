//! Runs a test again in a process of its own.

use std::process::Command;
use std::{env, thread};

const MARK: &str = "GPU_SORT_TEST_FRESH_PROCESS";

pub fn is_fresh_process() -> bool {
    env::var_os(MARK).is_some()
}

/// True in the new process. In the old one it waits for the test to pass there.
pub fn in_fresh_process() -> bool {
    in_fresh_process_with(&[])
}

pub fn in_fresh_process_with(variables: &[(&str, &str)]) -> bool {
    if is_fresh_process() {
        return true;
    }
    let test = thread::current().name().unwrap().to_string();
    pass_in_new_process(&test, &[variables, &[(MARK, "1")]].concat());
    false
}

/// Runs one test of this program. If it hangs it is killed, and fails.
pub fn pass_in_new_process(test: &str, variables: &[(&str, &str)]) {
    let output = Command::new("timeout")
        .args(["--foreground", "--signal=KILL", "15m"])
        .arg(env::current_exe().unwrap())
        .args(["--exact", test])
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && printed.contains("1 passed"),
        "{}\n{printed}{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
}
