//! `check`: what GPUs the machine has, whether they sort as DataFusion does, and how fast.

mod cases;
mod trial;

use std::io::Write;
use std::num::NonZeroUsize;
use std::time::Instant;

use clap::Args;
use datafusion::DATAFUSION_VERSION;
use datafusion::common::utils::get_available_parallelism;
use datafusion::common::{TableReference, plan_err};
use datafusion::error::Result;
use datafusion::prelude::SessionContext;

use self::trial::{Outcome, Trial};
use crate::GpuSortExt;
use crate::device::{
    Device, DeviceInfo, DeviceSelector, Proof, Vendor, cache_folder, devices, kernels_are_cached,
    loaded_libraries,
};
use crate::engine::{Gpu, comparator_program};
use crate::files::Key;
use crate::readers::with_file_readers;

/// The arguments of `check`.
#[derive(Args)]
pub struct Check {
    /// Sort this file, folder or pattern in place of generated rows. It must fit in memory
    #[arg(requires = "by")]
    file: Option<String>,

    /// The file's sort keys, such as a,b:desc
    #[arg(
        long,
        value_name = "KEYS",
        value_delimiter = ',',
        requires = "file",
        conflicts_with = "rows"
    )]
    by: Vec<Key>,

    /// How many rows to generate
    #[arg(long, default_value = "1000000", conflicts_with = "file")]
    rows: NonZeroUsize,
}

impl Check {
    /// Writes its report to `out`, and returns whether any GPU gave every answer right.
    pub async fn run(self, out: &mut (dyn Write + Send)) -> Result<bool> {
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
                    works |= self.check_gpu(&gpu, &trials, out).await?;
                }
            }
        }
        if let (true, Some(folder)) = (works, cache_folder()) {
            let state = match kernels_are_cached() {
                true => "",
                false => {
                    ", which cannot be written. Until XDG_CACHE_HOME names a folder that can, most sorts stay on the CPU"
                }
            };
            writeln!(out, "\nThe kernel cache is {}{state}.", folder.display())?;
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
        let columns = Vec::from_iter(
            rows.schema()
                .fields()
                .iter()
                .map(|field| field.name().clone()),
        );
        if let Some(Key { name, .. }) = self.by.iter().find(|key| !columns.contains(&key.name)) {
            return plan_err!(
                "there is no column {name:?} among {columns:?}. Write keys as in --by a,b:desc"
            );
        }
        let sorted = rows.sort(self.by.iter().map(Key::to_sort).collect())?;
        let keys = self.by.iter().map(|key| key.name.clone()).collect();
        Ok(vec![Trial::new(file, sorted).with_ties_beyond(keys)])
    }

    async fn check_gpu(
        &self,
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
        let (gpu, proof) = match self.open(&selector).await {
            Ok(opened) => opened,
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
        let mut has_passed = true;
        for trial in trials {
            let line = match trial.run(&selector).await {
                Ok(Outcome::Timed { cpu, gpu, agrees }) => {
                    has_passed &= agrees;
                    if !agrees && self.file.is_none() {
                        proof.revoke();
                    }
                    let [cpu, gpu] = [cpu, gpu].map(|time| time.as_secs_f64() * 1e3);
                    let verdict = if agrees {
                        "same answer"
                    } else {
                        "WRONG ANSWER"
                    };
                    format!("{cpu:10.1} ms  {gpu:7.1} ms  {verdict}")
                }
                Ok(Outcome::NothingToSort) => {
                    "nothing to sort: it is empty, or known to be in order".into()
                }
                Err(error) => {
                    has_passed = false;
                    error.strip_backtrace()
                }
            };
            writeln!(out, "{:width$}  {line}", trial.name)?;
        }
        Ok(has_passed)
    }

    async fn open(&self, selector: &DeviceSelector) -> crate::Result<(Gpu, Proof)> {
        let device = Device::open(selector)?;
        let proof = Proof::of_kernels(device)?;
        if self.file.is_none() {
            proof.forget_revocation();
            // It takes longer than all else together, and only the last trial waits for it.
            std::thread::spawn(move || device.load(&comparator_program(&device.info().target)));
        }
        Ok((Gpu::open(selector).await?, proof))
    }
}
