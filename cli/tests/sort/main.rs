//! The `sort` command, stopped at each call that changes a file.

mod dataset;

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Output};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use dataset::{Contents, Dataset};

const FOLDER_IN_PLACE: &str = "d d --by k --replace";
const FILE_IN_PLACE: &str = "d/p=1/a.parquet d/p=1/a.parquet --by k --replace";
const NEW_FOLDER: &str = "d out --by k --replace";

fn errors(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into()
}

fn before_and_after(arguments: &str) -> [Contents; 2] {
    let dataset = Dataset::new();
    let before = dataset.contents();
    assert!(dataset.sort(arguments).status.success());
    [before, dataset.contents()]
}

#[test]
fn it_sorts_on_the_gpu_and_says_so() {
    let dataset = Dataset::new();
    let output =
        dataset.sort("d/p=1 d/p=2 out --by k:desc --partition-by= --mode require -m 1.5GB");
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(
        printed.starts_with("Sorted 5 rows into 1 file") && printed.contains("on the GPU"),
        "{printed}"
    );
    assert_eq!(dataset.contents()["out"].0, [[5, 4, 3, 2, 1]]);
}

#[test]
fn the_last_file_of_an_expanded_pattern_is_not_taken_for_the_target() {
    let dataset = Dataset::new();
    let before = dataset.contents();
    for expanded in [
        "d/p=1/a.parquet d/p=1/b.parquet d/p=2/a.parquet",
        "d/p=1 d/p=2",
    ] {
        let output = dataset.sort(&format!("{expanded} --by k --replace"));
        assert!(errors(&output).contains("without being read"), "{output:?}");
    }
    assert_eq!(dataset.contents(), before);
}

#[test]
fn a_kill_leaves_the_old_data_or_the_new_and_a_rerun_cleans_up() {
    for arguments in [FOLDER_IN_PLACE, FILE_IN_PLACE, NEW_FOLDER] {
        let [old, new] = before_and_after(arguments);
        let mut outcomes = vec![];
        for (at, call) in Dataset::calls(arguments).iter().enumerate() {
            let dataset = Dataset::new();
            let status = dataset.start(arguments, "kill", at).wait().unwrap();
            assert!(status.signal().is_some() || status.success(), "{call}");
            let left = dataset.visible_contents();
            assert!(left == old || left == new, "{call}: {left:?}");
            outcomes.push((status.signal().is_some(), left == new));
            assert!(dataset.sort(arguments).status.success(), "{call}");
            assert_eq!(dataset.contents(), new, "{call}");
        }
        assert!(outcomes.contains(&(true, false)) && outcomes.contains(&(true, true)));
    }
}

/// Returns how many of the runs ended with `status`.
fn stop_at_each_call(fault: &str, status: i32) -> usize {
    let mut stopped = 0;
    for arguments in [FOLDER_IN_PLACE, FILE_IN_PLACE] {
        let [old, new] = before_and_after(arguments);
        for (at, call) in Dataset::calls(arguments).iter().enumerate() {
            let dataset = Dataset::new();
            let output = dataset
                .start(arguments, fault, at)
                .wait_with_output()
                .unwrap();
            if output.status.success() {
                assert_eq!(dataset.visible_contents(), new, "{call}");
                assert!(
                    dataset.contents() == new || errors(&output).contains("cannot remove"),
                    "{call}"
                );
            } else {
                assert_eq!(output.status.code(), Some(status), "{call}: {output:?}");
                assert_eq!(dataset.contents(), old, "{call}");
                stopped += 1;
            }
        }
    }
    stopped
}

#[test]
fn a_full_disk_leaves_the_old_data_or_the_new() {
    assert!(stop_at_each_call("full", 1) > 20);
}

#[test]
fn ctrl_c_leaves_the_old_data_or_the_new() {
    assert!(stop_at_each_call("interrupt", 130) > 0);
}

#[test]
fn the_new_files_are_synced_before_the_old_ones_go() {
    let calls = Dataset::calls(FOLDER_IN_PLACE);
    let journal = calls
        .iter()
        .position(|call| call.ends_with("journal"))
        .unwrap();
    let is_data_sync = |call: &&String| call.starts_with("fsync") && call.ends_with(".staged");
    assert_eq!(calls[..journal].iter().filter(is_data_sync).count(), 2);
}

/// Runs a sort in place, and `meanwhile` before its first call that starts and ends as given.
fn while_paused(call: [&str; 2], meanwhile: impl FnOnce(&Dataset)) -> (Dataset, Output) {
    let calls = Dataset::calls(FOLDER_IN_PLACE);
    let at = calls
        .iter()
        .position(|it| it.starts_with(call[0]) && it.ends_with(call[1]));
    let dataset = Dataset::new();
    let sort: Child = dataset.start(FOLDER_IN_PLACE, "pause", at.unwrap());
    let process = Pid::from_child(&sort);
    assert!(
        waitpid(Some(process), WaitOptions::UNTRACED)
            .unwrap()
            .unwrap()
            .1
            .stopped()
    );
    meanwhile(&dataset);
    kill_process(process, Signal::CONT).unwrap();
    (dataset, sort.wait_with_output().unwrap())
}

#[test]
fn a_source_that_changes_stops_the_swap() {
    let (early, late) = (["write", ""], ["fsync", "journal"]);
    for (call, file) in [
        (early, "d/p=1/b.parquet"),
        (early, "d/p=1/new.parquet"),
        (late, "d/p=1/b.parquet"),
    ] {
        let (dataset, output) = while_paused(call, |dataset| dataset.write(file, &[7, 7, 7]));
        assert!(
            errors(&output).contains(&format!("{file} changed during the sort")),
            "{output:?}"
        );
        let expected = Dataset::new();
        expected.write(file, &[7, 7, 7]);
        assert_eq!(dataset.contents(), expected.contents());
    }
}

#[test]
fn files_that_come_at_the_last_moment_are_kept() {
    let (dataset, output) = while_paused(["fsync", "journal"], |dataset| {
        dataset.write("d/p=3/new.parquet", &[7]);
        fs::write(dataset.root.join("d/draft"), "revised").unwrap();
        fs::rename(dataset.root.join("d/draft"), dataset.root.join("d/README")).unwrap();
    });
    assert!(output.status.success(), "{output:?}");
    let [_, mut expected] = before_and_after(FOLDER_IN_PLACE);
    expected.insert("d/p=3".into(), (vec![vec![7]], vec![]));
    assert_eq!(dataset.contents(), expected);
    assert_eq!(
        fs::read_to_string(dataset.root.join("d/README")).unwrap(),
        "revised"
    );
}

#[test]
fn a_second_sort_to_the_same_target_is_refused() {
    let (dataset, output) = while_paused(["write", ""], |dataset| {
        assert!(errors(&dataset.sort(FOLDER_IN_PLACE)).contains("another sort is writing"));
    });
    assert!(output.status.success(), "{output:?}");
    assert_eq!(dataset.contents(), before_and_after(FOLDER_IN_PLACE)[1]);
}
