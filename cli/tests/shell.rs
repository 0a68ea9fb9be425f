//! Runs the shell as a user would.

use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};
use std::sync::Arc;
use std::{env, fs};

use datafusion::arrow::array::{ArrayRef, Int32Array, RecordBatch, StringArray};
use datafusion::arrow::ipc::writer::StreamWriter;

const REQUIRE: &str = "SET gpu_sort.mode = 'require'";

/// Starts the shell in `directory`, with pipes.
fn start(args: &[&str], directory: &Path) -> Child {
    let built = env!("CARGO_BIN_EXE_datafusion-gpu-cli");
    let program = env::var_os("DATAFUSION_GPU_CLI").unwrap_or(built.into());
    Command::new(program)
        .args(args)
        .current_dir(directory)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

/// Runs the shell in an empty directory, with no other flags.
fn bare_shell(args: &[&str], stdin: &[u8]) -> Output {
    let directory = tempfile::tempdir().unwrap();
    let mut child = start(args, directory.path());
    child.stdin.take().unwrap().write_all(stdin).unwrap();
    child.wait_with_output().unwrap()
}

fn shell(args: &[&str], stdin: &str) -> Output {
    let args = [&["--quiet", "--format", "csv"], args].concat();
    bare_shell(&args, stdin.as_bytes())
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
fn reads_statements_from_standard_input() {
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
    assert!(refusal(&["-m", "lots"]).contains("a number of bytes"));
    assert!(refusal(&["-c", "SELECT * FROM 'gone.csv'"]).contains("no file matches 'gone.csv'"));
    assert!(refusal(&["-b", "0"]).contains("--batch-size"));
    assert!(refusal(&["-f", "missing.sql"]).contains("no such file"));
    assert!(refusal(&["-p", "missing", "-c", "SELECT 1"]).contains("data path"));
    assert!(refusal(&["-c", "SET gpu_sort.mode = 'on'"]).contains("'require'"));
}

#[test]
fn a_pipe_gets_every_row_and_nothing_else() {
    let query = "SELECT value AS k FROM range(1000) ORDER BY k DESC;";
    let numbers = Vec::from_iter((0..1000).rev().map(|k| k.to_string()));
    for (format, other_lines) in [("csv", 1), ("tsv", 1), ("nd-json", 0), ("automatic", 4)] {
        for (source, stdin) in [(&["-c", query][..], ""), (&["--rc"], query)] {
            let args = [&["-b", "64", "--format", format], source].concat();
            let output = bare_shell(&args, stdin.as_bytes());
            assert!(String::from_utf8_lossy(&output.stderr).starts_with("1000 row(s)"));
            let text = String::from_utf8(output.stdout).unwrap();
            assert_eq!(text.lines().count(), 1000 + other_lines, "{format}");
            let found = text.split(|letter: char| !letter.is_ascii_digit());
            assert_eq!(Vec::from_iter(found.filter(|it| !it.is_empty())), numbers);
        }
    }
}

#[test]
fn maxrows_cuts_only_a_table() {
    let query = "SELECT value AS k FROM range(100)";
    let run = |format| {
        let args = ["-b", "8", "--maxrows", "8", "--format", format, "-c", query];
        String::from_utf8(bare_shell(&args, b"").stdout).unwrap()
    };
    assert!(run("table").contains("| 7 |\n| . |"));
    assert!(run("csv").ends_with("98\n99\n"));
    assert!(run("json").ends_with("{\"k\":98},{\"k\":99}]\n"));
}

#[test]
fn a_result_may_be_larger_than_the_memory_limit() {
    let output = printed(&["-m", "1m", "-c", "SELECT * FROM range(300000)"], "");
    assert_eq!(output.lines().count(), 300_001);
}

#[test]
fn a_script_goes_on_after_a_failure_and_ends_with_status_1() {
    let data = tempfile::tempdir().unwrap();
    let (path, script) = (data.path().join("s.sql"), "SELECT nope;\nSELECT 1 AS k;\n");
    fs::write(&path, script).unwrap();
    let path = path.to_str().unwrap();
    let include = format!("\\i {path}");
    for output in [
        shell(&["-f", path], ""),
        shell(&["--rc"], script),
        shell(&["--rc"], &include),
        shell(&["--rc"], "SELEC 2;\n\\nope\nSELECT 1 AS k"),
    ] {
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("nope"));
        assert_eq!(output.stdout, b"k\n1\n");
    }
}

#[test]
fn a_script_cannot_include_itself() {
    let script = tempfile::NamedTempFile::new().unwrap();
    let path = script.path().to_str().unwrap();
    fs::write(path, format!("\\i {path}")).unwrap();
    assert!(refusal(&["-f", path]).contains("includes itself"));
}

#[test]
fn a_script_has_comments_strings_and_commands() {
    let script = "#!/bin/shell\n-- it's first;\n\\pset format nd-json\n\
        SELECT 'a; \n-- b;\n\\q' AS s; -- done\n\\q\nSELECT nope;";
    let expected = concat!(r#"{"s":"a; \n-- b;\n\\q"}"#, "\n");
    assert_eq!(printed(&["--rc"], script), expected);
}

#[test]
fn sorts_standard_input() {
    let query = "SELECT * FROM '/dev/stdin' ORDER BY k";
    let written = |format| {
        let rows = "SELECT * FROM (VALUES (10, 'b'), (9, 'a')) t(k, v)";
        let copy = format!("COPY ({rows}) TO '/dev/fd/1' STORED AS {format}");
        bare_shell(&["-c", &copy], b"").stdout
    };
    let k: ArrayRef = Arc::new(Int32Array::from(vec![10, 9]));
    let v: ArrayRef = Arc::new(StringArray::from(vec!["b", "a"]));
    let rows = RecordBatch::try_from_iter([("k", k), ("v", v)]).unwrap();
    let mut arrow = StreamWriter::try_new(vec![], &rows.schema()).unwrap();
    arrow.write(&rows).unwrap();
    let inputs = ["CSV", "TSV", "JSON", "PARQUET"].map(written);
    for input in inputs.into_iter().chain([arrow.into_inner().unwrap()]) {
        let output = bare_shell(&["--format", "csv", "-c", REQUIRE, query, query], &input);
        assert_eq!(output.stdout, b"k,v\n9,a\n10,b\n".repeat(2), "{output:?}");
    }
    let output = shell(&["--rc"], query);
    assert!(String::from_utf8_lossy(&output.stderr).contains("pass the query with -c"));
}

#[test]
fn ends_in_silence_when_its_reader_leaves() {
    let directory = tempfile::tempdir().unwrap();
    let args = ["--format", "csv", "-c", "SELECT * FROM range(1000000)"];
    let mut child = start(&args, directory.path());
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(141), vec![]));
}

#[test]
fn a_result_of_no_rows_or_no_columns_can_be_read_on() {
    let printed = |args: &[&str]| {
        let output = bare_shell(args, b"");
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let none = "SELECT 1 AS k, [2] AS v WHERE false";
    assert_eq!(printed(&["--format=csv", "-c", none]), "k,v\n");
    assert_eq!(printed(&["--format=json", "-c", none]), "[]\n");
    assert!(printed(&["--maxrows=2", "-c", "FROM range(5)"]).starts_with("++"));
}

#[test]
fn it_reads_its_own_arrow_output_and_takes_no_json_for_csv() {
    let copy = "COPY (SELECT 7 AS k) TO '/dev/fd/1' STORED AS ARROW";
    let read = ["--format=csv", "-c", "SELECT * FROM '/dev/stdin'"];
    let written = bare_shell(&["-c", copy], b"").stdout;
    assert_eq!(bare_shell(&read, &written).stdout, b"k\n7\n");
    let marked = bare_shell(&read, "\u{feff}{\"k\":7}\n".as_bytes());
    assert!(String::from_utf8_lossy(&marked.stderr).contains("byte order mark"));
}
