//! What a sort of files did.

use std::fmt;
use std::time::Duration;

use bytesize::ByteSize;

use crate::progress::grouped;

/// The result of a [`FileSort`](super::FileSort). It displays as one sentence.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SortedFiles {
    /// The rows written.
    pub rows: usize,
    /// The path or URL of each new file. Within a folder they are in the order of their rows.
    pub files: Vec<String>,
    /// The size of those files.
    pub bytes: usize,
    /// The time from start to end.
    pub time: Duration,
    /// The GPUs that sorted, such as `hip:0`.
    pub devices: Vec<String>,
    /// The rows that they sorted.
    pub gpu_rows: usize,
    /// Why the CPU sorted, if it did.
    pub fallback_reasons: Vec<String>,
    /// The bytes of sorted runs that waited on disk.
    pub spilled_bytes: usize,
}

impl fmt::Display for SortedFiles {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let counted = |count, noun| {
            format!(
                "{} {noun}{}",
                grouped(count),
                if count == 1 { "" } else { "s" }
            )
        };
        let (rows, files) = (counted(self.rows, "row"), counted(self.files.len(), "file"));
        let (bytes, seconds) = (ByteSize(self.bytes as u64), self.time.as_secs_f64());
        write!(f, "Sorted {rows} into {files} ({bytes}) in {seconds:.2} s")?;
        if self.spilled_bytes > 0 {
            write!(f, ", spilling {}", ByteSize(self.spilled_bytes as u64))?;
        }
        match (&self.fallback_reasons[..], &self.devices[..]) {
            ([reason, ..], _) => write!(f, ", on the CPU: {reason}"),
            ([], []) => f.write_str(", on the CPU"),
            ([], devices) => write!(f, ", on the GPU {}", devices.join(" and ")),
        }
    }
}
