//! The vendors' real compilers build every kernel variant. They need no GPU, only their libraries:
//! set `ROCM_PATH` and `CUDA_PATH`, and run the ignored tests.

use rayon::prelude::*;

use crate::device::compiler::Compiler;
use crate::device::{Program, Target, Vendor};
use crate::{Error, engine, primitives};

const AMD_SHARED_BYTES: u32 = 64 << 10;

/// Every program that this crate compiles for `target`.
fn variants(target: &Target) -> Vec<Program> {
    [primitives::variants(target), engine::variants(target)].concat()
}

fn target(vendor: Vendor, arch: &str, wave: u32, shared_memory: u32) -> Target {
    Target {
        vendor,
        arch: arch.into(),
        wave,
        shared_memory,
    }
}

fn amd(arch: &str, wave: u32) -> Target {
    target(Vendor::Hip, arch, wave, AMD_SHARED_BYTES)
}

/// What keeps a program from running well on the target: errors, and on AMD, scratch memory.
fn faults(program: &Program, target: &Target) -> Vec<String> {
    let options: &[&str] = match target.vendor {
        // A ballot has 64 bits, and a quiet cut to 32 loses half of a wave.
        Vendor::Hip => &[
            "-Werror=shorten-64-to-32",
            "-Rpass-analysis=kernel-resource-usage",
        ],
        Vendor::Cuda => &[],
    };
    match Compiler::for_target(target)
        .unwrap()
        .compile(program, target, options)
    {
        Err(error) => vec![error.to_string()],
        Ok(compiled) => {
            assert!(
                compiled.binary.starts_with(b"\x7fELF"),
                "this is a stand-in for the compiler"
            );
            resource_faults(&compiled.log)
        }
    }
}

/// Reads hipRTC's remarks, which give each kernel's name and then a line for each resource.
fn resource_faults(log: &str) -> Vec<String> {
    let limits = [
        ("ScratchSize [bytes/lane]:", 0),
        ("LDS Size [bytes/block]:", AMD_SHARED_BYTES),
    ];
    let first_word = |text: &str| text.split_whitespace().next().unwrap().to_owned();
    let mut faults = Vec::new();
    for report in log.split("Function Name:").skip(1) {
        for (label, limit) in limits {
            let used: u32 = first_word(report.split_once(label).unwrap().1)
                .parse()
                .unwrap();
            if used > limit {
                faults.push(format!("{}: {label} {used}", first_word(report)));
            }
        }
    }
    faults
}

fn assert_every_variant_compiles(targets: &[Target]) {
    let mut report = String::new();
    for target in targets {
        let describe = |program| {
            let faults = faults(program, target);
            let faults = faults
                .iter()
                .map(|fault| format!("{}, {program:?}: {fault}\n", target.arch));
            faults.collect::<String>()
        };
        report += &variants(target)
            .par_iter()
            .map(describe)
            .collect::<String>();
    }
    assert!(report.is_empty(), "{report}");
}

#[test]
#[ignore = "needs the real hipRTC"]
fn every_variant_compiles_for_cdna() {
    assert_every_variant_compiles(&["gfx90a", "gfx942"].map(|arch| amd(arch, 64)));
}

#[test]
#[ignore = "needs the real hipRTC"]
fn every_variant_compiles_for_rdna() {
    assert_every_variant_compiles(&["gfx1030", "gfx1100", "gfx1201"].map(|arch| amd(arch, 32)));
}

#[test]
#[ignore = "needs the real hipRTC 7"]
fn every_variant_compiles_for_gpus_that_need_rocm_7() {
    let gfx950 = target(Vendor::Hip, "gfx950", 64, 160 << 10);
    assert_every_variant_compiles(&[gfx950, amd("gfx1151", 32)]);
}

#[test]
#[ignore = "needs the real NVRTC"]
fn every_variant_compiles_for_nvidia() {
    assert_every_variant_compiles(&[
        target(Vendor::Cuda, "sm_75", 32, 64 << 10),
        target(Vendor::Cuda, "sm_90", 32, 227 << 10),
    ]);
}

#[test]
#[ignore = "needs the real hipRTC"]
fn the_check_catches_scratch_a_cut_ballot_and_too_much_shared_memory() {
    for (body, complaint) in [
        (
            "int a[999]; for (int& x : a) x = *out++; *out = a[*out];",
            "ScratchSize",
        ),
        ("*out = __ballot(*out);", "shorten-64-to-32"),
        (
            "__shared__ int a[16385]; a[out[0]] = 1; __syncthreads(); *out = a[out[1]];",
            "local memory",
        ),
    ] {
        let program = Program::new(format!(
            "extern \"C\" __global__ void k(int* out) {{ {body} }}"
        ));
        let faults = faults(&program, &amd("gfx942", 64)).concat();
        assert!(faults.contains(complaint), "{body}: {faults}");
    }
}

#[test]
#[ignore = "needs the real hipRTC"]
fn a_gpu_newer_than_the_compiler_is_an_error() {
    let error = Compiler::for_target(&amd("gfx9999", 64)).err();
    assert!(
        matches!(&error, Some(Error::Unavailable(text)) if text.contains("does not know gfx9999")),
        "{error:?}"
    );
}
