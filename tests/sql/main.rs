//! The extension, through SQL. These tests need a GPU: a real one, or `emulator/run`.

mod arrow_input;
mod cleanup;
mod emulated;
mod emulated_gpus;
mod fallback;
#[cfg(feature = "parquet")]
mod file_sort;
#[cfg(feature = "parquet")]
mod files;
mod fresh_process;
mod functions;
mod harness;
mod known_faults;
mod limits;
mod oracle;
#[cfg(feature = "parquet")]
mod parquet;
mod plans;
mod pool;
#[path = "../process/mod.rs"]
mod process;
mod property;
#[cfg(feature = "parquet")]
mod pruning;
mod random;
mod reasons;
mod self_test;
mod session;
mod shared_text;
mod small_limits;
mod table;
mod time_zones;
mod tpch;
mod unused_columns;
mod windows;
#[cfg(feature = "parquet")]
mod write_failures;
#[cfg(feature = "parquet")]
mod write_memory;
#[cfg(feature = "parquet")]
mod write_providers;
