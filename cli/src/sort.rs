//! Runs the `sort` command, with a progress line, and with Ctrl-C as a way to cancel it.

use std::error::Error;
use std::io::{IsTerminal, Write, stderr, stdout};
use std::process::ExitCode;

use datafusion_gpu_sort::commands::Sort;
use tokio::signal::unix::{SignalKind, signal};

use crate::progress::Line;

pub async fn run(args: Sort) -> Result<ExitCode, Box<dyn Error>> {
    let sort = args.to_file_sort()?.release_memory_with(release_memory);
    let progress = sort.progress();
    let line =
        (!args.quiet && stderr().is_terminal()).then(|| Line::follow(move || progress.now()));
    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    let mut received = None;
    let stop = async {
        received = Some(tokio::select! {
            _ = interrupt.recv() => SignalKind::interrupt(),
            _ = terminate.recv() => SignalKind::terminate(),
        });
    };
    let result = sort.run_until(stop).await;
    drop(line);
    match (result, received) {
        (Ok(_), _) if args.quiet => {}
        (Ok(summary), _) => writeln!(stdout(), "{summary}")?,
        (Err(_), Some(signal)) => {
            eprintln!("Stopped. The target is as it was.");
            return Ok((128 + signal.as_raw_value() as u8).into());
        }
        (Err(error), None) => return Err(error.into()),
    }
    Ok(ExitCode::SUCCESS)
}

fn release_memory() {
    // SAFETY: any thread may call it at any time.
    unsafe { libmimalloc_sys::mi_collect(true) }
}
