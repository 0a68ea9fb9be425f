//! Runs the shell as a user would.

use std::io::Write;
use std::process::{Command, Output, Stdio};
use std::{env, fs};

const REQUIRE: &str = "SET gpu_sort.mode = 'require'";

/// Runs the shell in an empty directory.
fn shell(args: &[&str], stdin: &str) -> Output {
    let built = env!("CARGO_BIN_EXE_datafusion-gpu-cli");
    let program = env::var_os("DATAFUSION_GPU_CLI").unwrap_or(built.into());
    let directory = tempfile::tempdir().unwrap();
    let mut child = Command::new(program)
        .args(["--quiet", "--format", "csv"])
        .args(args)
        .current_dir(directory.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(stdin.as_bytes())
        .unwrap();
    child.wait_with_output().unwrap()
}

fn printed(args: &[&str], stdin: &str) -> String {
    let output = shell(args, stdin);
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn refusal(args: &[&str]) -> String {
    let output = shell(args, "");
    assert!(matches!(output.status.code(), Some(1 | 2)), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn sorts_a_file_on_the_gpu() {
    let data = tempfile::tempdir().unwrap();
    fs::write(data.path().join("t.csv"), "k,v\n3,c\n1,a\n2,b\n").unwrap();
    let query = "SELECT * FROM 't.csv' ORDER BY k";
    let analyze = format!("EXPLAIN ANALYZE {query}");
    let path = data.path().to_str().unwrap();
    let output = printed(&["-p", path, "-c", REQUIRE, query, &analyze], "");
    assert!(output.starts_with("k,v\n1,a\n2,b\n3,c\n"), "{output}");
    assert!(output.contains("gpu_rows=3"), "{output}");
}

#[test]
fn writes_sorted_parquet_from_a_script() {
    let data = tempfile::tempdir().unwrap();
    let script = data.path().join("script.sql");
    let statements = format!(
        "{REQUIRE};
         COPY (SELECT value * 7 % 5 AS k FROM range(5) ORDER BY k DESC) TO 'sorted.parquet';
         SELECT * FROM 'sorted.parquet';
         SELECT stats_max FROM parquet_metadata('sorted.parquet');"
    );
    fs::write(&script, statements).unwrap();
    let args = [
        "-m",
        "64mb",
        "--mem-pool-type",
        "fair",
        "-d",
        "1g",
        "-b",
        "2",
        "-f",
    ];
    let output = printed(&[&args[..], &[script.to_str().unwrap()]].concat(), "");
    assert_eq!(output, "count\n5\nk\n4\n3\n2\n1\n0\nstats_max\n4\n");
}

#[test]
fn a_small_limit_prunes_no_nan() {
    let write = "COPY (SELECT k::DOUBLE AS k FROM (VALUES ('5'), ('6'), ('1'), ('NaN')) t(k))
        TO 'k.parquet' OPTIONS (max_row_group_size 2)";
    let largest = "SELECT k FROM 'k.parquet' ORDER BY k DESC LIMIT 1";
    for mode in ["auto", "require", "off"] {
        let set = format!("SET gpu_sort.mode = '{mode}'");
        let output = printed(&["-c", &set, write, largest], "");
        assert_eq!(output, "count\n4\nk\nNaN\n");
    }
}

#[test]
fn a_small_pool_has_room_for_a_small_copy() {
    let copy = "COPY (SELECT * FROM (VALUES (2), (1)) t(k) ORDER BY k) TO 'k.parquet'";
    assert_eq!(printed(&["-m", "12m", "-c", copy], ""), "count\n2\n");
}

#[test]
fn reads_statements_at_the_prompt() {
    let output = printed(&["--rc"], &format!("{REQUIRE};\nSHOW gpu_sort.mode;\n"));
    assert!(output.contains("gpu_sort.mode,require"), "{output}");
}

#[test]
fn lists_a_usable_card() {
    let query = "SELECT count(device) > 0 AS found FROM gpu_devices() WHERE problem IS NULL";
    assert_eq!(printed(&["-c", query], ""), "found\ntrue\n");
}

#[test]
fn refuses_bad_input() {
    assert!(refusal(&["-m", "lots"]).contains("whole number"));
    assert!(refusal(&["-c", "SELECT * FROM 'gone.csv'"]).contains("no file matches 'gone.csv'"));
    assert!(refusal(&["-b", "0"]).contains("--batch-size"));
    assert!(refusal(&["-f", "missing.sql"]).contains("no such file"));
    assert!(refusal(&["-p", "missing", "-c", "SELECT 1"]).contains("data path"));
    assert!(refusal(&["-c", "SET gpu_sort.mode = 'on'"]).contains("'require'"));
}
