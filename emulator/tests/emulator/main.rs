//! The emulator runs right programs right, and each kind of wrong program fails on it.

mod faults;
mod hip;
mod isolation;
mod kernels;
mod streams;
