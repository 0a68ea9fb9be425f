//! Opens GPUs, once in a process and off the caller's thread. New kernels first have to prove themselves.

mod attempt;
mod self_test;

use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use futures::FutureExt;
use parking_lot::Mutex;

use self::attempt::{Attempt, Opening, Retry};
use super::gpu::{Gpu, OpenDevice, TaskHandle};
use crate::device::{self, Device, DeviceSelector, Proof};
use crate::{Error, Result};

/// Whether a sort could start at once.
pub enum GpuState {
    /// The GPUs are not open yet. Opening them takes 0.2 s, and longer with an empty kernel cache.
    Cold,
    /// They are open.
    Ready(Gpu),
    /// They cannot be used, for this reason.
    Unavailable(Error),
}

static OPENINGS: LazyLock<Mutex<HashMap<DeviceSelector, Attempt<Gpu>>>> =
    LazyLock::new(Mutex::default);

impl Gpu {
    /// Opens the GPUs on another thread, once in a process. After a failure that may pass, it tries again.
    pub async fn open(selector: &DeviceSelector) -> Result<Self> {
        device::check_process()?;
        let mut opening = Self::opening(selector, Retry::Now);
        // `Shared` leaves a wake-up to whoever is polling it just then, and a caller that only
        // looks at the state never polls again. So every poll is under the lock.
        let opened = poll_fn(|context| {
            let _openings = OPENINGS.lock();
            opening.poll_unpin(context)
        });
        opened.await?.healthy()
    }

    /// Starts to open the GPUs in the background.
    pub fn warm_up(selector: &DeviceSelector) {
        if device::check_process().is_ok() {
            drop(Self::opening(selector, Retry::IfDue(Instant::now())));
        }
    }

    /// The same, unless that would mean a compile, for which the exit of the process would have to wait.
    #[cfg(feature = "datafusion")]
    pub(crate) fn warm_up_if_cached(selector: &DeviceSelector) {
        let selector = selector.clone();
        let look = move || {
            // Only the driver can say which GPU and compiler the cache would have to be for.
            let lacks_kernels = |device: Device| {
                Proof::of_kernels(device)
                    .is_ok_and(|proof| matches!(proof.is_on_record(), Ok(false)))
            };
            match Device::open_each(&selector).is_ok_and(|each| each.flatten().any(lacks_kernels)) {
                true => device::note_kernels_missing(),
                false => Self::warm_up(&selector),
            }
        };
        device::guard_exit();
        std::thread::Builder::new().spawn(look).ok();
    }

    /// Never blocks, and never starts a driver. After a failure that may pass, such as a lack of
    /// memory, it gives that failure, and tries again in the background at most every 10 seconds.
    pub fn state(selector: &DeviceSelector) -> GpuState {
        let outcome = match device::check_process() {
            Ok(()) => OPENINGS.lock().get(selector).and_then(Attempt::outcome),
            Err(forked) => Some(Err(forked)),
        };
        // A caller that sees a failure goes to the CPU, and would never ask for another try.
        if let Some(Err(_)) = outcome {
            Self::warm_up(selector);
        }
        match outcome.map(|opened| opened?.healthy()) {
            None => GpuState::Cold,
            Some(Ok(gpu)) => GpuState::Ready(gpu),
            Some(Err(reason)) => GpuState::Unavailable(reason),
        }
    }

    fn opening(selector: &DeviceSelector, retry: Retry) -> Opening<Self> {
        let start = || {
            device::guard_exit();
            let wanted = selector.clone();
            TaskHandle::on_thread(async move {
                Self::open_devices(&wanted)
                    .await
                    .inspect_err(|error| match error {
                        // A machine with no GPU deserves no warning.
                        Error::Unavailable(_) => {}
                        _ => log::warn!("the GPU did not open: {error}"),
                    })
            })
        };
        let mut openings = OPENINGS.lock();
        openings
            .entry(selector.clone())
            .and_modify(|attempt| attempt.retry(retry, start))
            .or_insert_with(|| Attempt::new(start()))
            .opening()
    }

    /// A GPU that does not open, as when another program fills it, is left out if any other does.
    async fn open_devices(selector: &DeviceSelector) -> Result<Self> {
        let mut opened = Vec::new();
        for device in Device::open_each(selector)? {
            opened.push(Self::open_device(device).await);
        }
        let devices: Arc<[_]> = opened.iter().flatten().cloned().collect();
        for error in opened.into_iter().filter_map(Result::err) {
            if devices.is_empty() {
                return Err(error);
            }
            log::warn!("a GPU did not open, and is left out: {error}");
        }
        device::note_kernels_cached();
        Ok(Self(devices))
    }

    async fn open_device(device: Result<Device>) -> Result<Arc<OpenDevice>> {
        let open = OpenDevice::open(device?)?;
        let proof = Proof::of_kernels(open.device)?;
        if !proof.is_on_record()? {
            proof.settle(self_test::passes(&Self([Arc::clone(&open)].into())).await?)?;
        }
        Ok(open)
    }
}
