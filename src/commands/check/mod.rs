//! `check`: what GPUs the machine has, whether they sort as DataFusion does, and how fast.

mod cases;
mod trial;

use std::io::Write;
use std::num::NonZeroUsize;
use std::time::Instant;

use clap::Args;
use datafusion::DATAFUSION_VERSION;
use datafusion::common::TableReference;
use datafusion::common::utils::get_available_parallelism;
use datafusion::error::Result;
use datafusion::prelude::SessionContext;

use self::trial::Trial;
use super::keys::Key;
use crate::GpuSortExt;
use crate::device::{DeviceInfo, DeviceSelector, Vendor, devices, loaded_libraries};
use crate::engine::Gpu;
use crate::readers::with_file_readers;

/// The arguments of `check`.
#[derive(Args)]
pub struct Check {
    /// Sort this file, folder or pattern in place of generated rows. It must fit in memory
    #[arg(requires = "by")]
    file: Option<String>,

    /// The file's sort keys, such as a,b:desc
    #[arg(long, value_name = "KEYS", value_delimiter = ',', requires = "file")]
    by: Vec<Key>,

    /// How many rows to generate
    #[arg(long, default_value = "1000000", conflicts_with = "file")]
    rows: NonZeroUsize,
}

impl Check {
    /// Returns whether any GPU gave every answer right.
    pub(super) async fn run(self, out: &mut (dyn Write + Send)) -> Result<bool> {
        let trials = self.trials().await?;
        let (version, cores) = (env!("CARGO_PKG_VERSION"), get_available_parallelism());
        let (system, processor) = (std::env::consts::OS, std::env::consts::ARCH);
        writeln!(
            out,
            "datafusion-gpu-sort {version}, DataFusion {DATAFUSION_VERSION}, {system} on {processor}, {cores} cores"
        )?;
        let gpus = devices();
        for library in Vendor::ALL.into_iter().flat_map(loaded_libraries) {
            writeln!(out, "Loaded {}", library.display())?;
        }
        let mut works = false;
        match gpus {
            Err(error) => writeln!(out, "\n{error}")?,
            Ok(gpus) => {
                for gpu in gpus {
                    works |= check_gpu(&gpu, &trials, out).await?;
                }
            }
        }
        writeln!(
            out,
            "\n{}",
            if works {
                "Passed."
            } else {
                "Failed: no GPU passed."
            }
        )?;
        Ok(works)
    }

    async fn trials(&self) -> Result<Vec<Trial>> {
        let ctx = with_file_readers(SessionContext::new().with_gpu_sort())?;
        let Some(file) = &self.file else {
            return cases::generated(&ctx, self.rows.get()).await;
        };
        let rows = ctx.table(TableReference::bare(file.as_str())).await?;
        let sorted = rows.sort(self.by.iter().map(Key::to_sort).collect())?;
        let keys = self.by.iter().map(|key| key.name.clone()).collect();
        Ok(vec![Trial::new(file, sorted).with_ties_beyond(keys)])
    }
}

async fn check_gpu(
    info: &DeviceInfo,
    trials: &[Trial],
    out: &mut (dyn Write + Send),
) -> Result<bool> {
    let DeviceInfo {
        id,
        name,
        target,
        multiprocessors,
        ..
    } = info;
    let (arch, wave, mebibytes) = (&target.arch, target.wave, info.memory >> 20);
    let kind = if info.integrated { ", integrated" } else { "" };
    writeln!(
        out,
        "\n{id} {name}: {arch}, {wave} lanes, {multiprocessors} multiprocessors, {mebibytes} MiB{kind}"
    )?;

    let (selector, started) = (DeviceSelector::Listed(vec![*id]), Instant::now());
    let gpu = match Gpu::open(&selector).await {
        Ok(gpu) => gpu,
        Err(error) => return Ok(writeln!(out, "{error}").map(|()| false)?),
    };
    let (seconds, gigabytes) = (started.elapsed().as_secs_f64(), gpu.link_speed() / 1e9);
    writeln!(
        out,
        "Ready in {seconds:.1} s. Uploads run at {gigabytes:.1} GB/s.\n"
    )?;

    let width = trials
        .iter()
        .map(|trial| trial.name.chars().count())
        .max()
        .unwrap_or(0);
    writeln!(out, "{:width$}  {:>13}  {:>10}", "", "DataFusion", "GPU")?;
    let mut all_agree = true;
    for trial in trials {
        let name = &trial.name;
        let outcome = trial.run(&selector).await;
        all_agree &= outcome.as_ref().is_ok_and(|outcome| outcome.agrees);
        match outcome {
            Ok(outcome) => {
                let [cpu, gpu] = [outcome.cpu, outcome.gpu].map(|time| time.as_secs_f64() * 1e3);
                let verdict = if outcome.agrees {
                    "same answer"
                } else {
                    "WRONG ANSWER"
                };
                writeln!(out, "{name:width$}  {cpu:10.1} ms  {gpu:7.1} ms  {verdict}")?;
            }
            Err(error) => writeln!(out, "{name:width$}  {}", error.strip_backtrace())?,
        }
    }
    Ok(all_agree)
}
