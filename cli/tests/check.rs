//! `datafusion-gpu-cli check`, and the advice to run it.

use std::fs;
use std::path::Path;
use std::process::Command;

/// The exit status, the standard output and the standard error.
fn shell(args: &[&str], variables: &[(&str, &str)]) -> (i32, String, String) {
    let mut shell = Command::new(env!("CARGO_BIN_EXE_datafusion-gpu-cli"));
    let output = shell
        .args(args)
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        output.status.code().unwrap(),
        text(output.stdout),
        text(output.stderr),
    )
}

fn files_in(cache: &Path) -> usize {
    fs::read_dir(cache.join("datafusion-gpu-sort")).map_or(0, Iterator::count)
}

#[test]
fn a_short_job_is_told_to_run_check_which_fills_the_cache() {
    let cache = tempfile::tempdir().unwrap();
    let variables = [("XDG_CACHE_HOME", cache.path().to_str().unwrap())];
    let job = [
        "-c",
        "EXPLAIN ANALYZE SELECT * FROM range(60000) ORDER BY value % 7",
    ];
    let (status, _, advice) = shell(&job, &variables);
    assert!(
        advice.contains("run `datafusion-gpu-cli check`"),
        "{advice}"
    );
    // The one file says that the advice was given.
    assert_eq!((status, files_in(cache.path())), (0, 1));
    assert!(!shell(&job, &variables).2.contains("check"));

    let (status, report, _) = shell(&["check", "--rows", "5000"], &variables);
    assert_eq!(
        (status, report.matches("same answer").count()),
        (0, 10),
        "{report}"
    );
    assert!(
        report.contains("Loaded /") && report.contains("GB/s"),
        "{report}"
    );
    assert!(!shell(&job, &variables).1.contains("check"));

    // Even keys that need the comparator find their kernels.
    let filled = files_in(cache.path());
    let deep = "SELECT * FROM range(50) ORDER BY repeat(CAST(value % 2 AS TEXT), 300) || value";
    assert_eq!(
        shell(&["-c", "SET gpu_sort.mode = 'require'", deep], &variables).0,
        0
    );
    assert_eq!(files_in(cache.path()), filled);
}

#[test]
fn it_sorts_a_file_whose_names_are_no_sql() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("it's mine.csv");
    let rows: String = (0..500)
        .map(|row| format!("{},{},{row}\n", row % 7, row % 3))
        .collect();
    fs::write(&path, format!("Net. Price,a:b,id\n{rows}")).unwrap();
    let check = |keys| shell(&["check", path.to_str().unwrap(), "--by", keys], &[]);
    let (status, report, error) = check("Net. Price:desc,a:b");
    assert!(
        status == 0 && report.contains("same answer"),
        "{report}{error}"
    );
    let (status, _, error) = check("price");
    assert!(status == 1 && error.contains("Net. Price"), "{error}");
}

#[test]
fn with_no_emulated_gpu_it_says_what_to_install() {
    let (status, report, _) = shell(&["check", "--rows", "9"], &[("EMULATOR_DEVICES", "0")]);
    assert!(status == 1 && report.contains("install"), "{report}");
}

#[test]
fn an_emulated_gpu_that_corrupts_results_is_not_used_until_it_passes() {
    let cache = tempfile::tempdir().unwrap();
    let sound = [("XDG_CACHE_HOME", cache.path().to_str().unwrap())];
    let (check, sort) = (
        ["check", "--rows", "5000"],
        [
            "-c",
            "SET gpu_sort.mode = 'require'",
            "VALUES (2), (1) ORDER BY 1",
        ],
    );
    // The self-test passes first, so it is the comparison that finds the fault.
    assert_eq!(shell(&sort, &sound).0, 0);
    let (status, report, _) = shell(&check, &[sound[0], ("EMULATOR_CORRUPT", "30000")]);
    assert!(status == 1 && report.contains("WRONG ANSWER"), "{report}");
    assert!(
        shell(&sort, &sound)
            .2
            .contains("gave a wrong answer in `check`")
    );
    assert_eq!((shell(&check, &sound).0, shell(&sort, &sound).0), (0, 0));
}

#[test]
fn it_says_when_the_cache_cannot_be_written_or_a_file_has_no_rows() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("empty.csv");
    fs::write(&path, "k,v\n").unwrap();
    let (status, report, _) = shell(
        &["check", path.to_str().unwrap(), "--by", "k"],
        &[("XDG_CACHE_HOME", "/dev/null/cache")],
    );
    assert!(
        status == 0 && report.contains("nothing to sort") && report.contains("cannot be written"),
        "{report}"
    );
}
