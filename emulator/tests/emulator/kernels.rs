//! How kernels are compiled and run.

use crate::hip::*;
use crate::isolation::{dies_saying, passes};

const SANITIZE: &[(&str, &str)] = &[("EMULATOR_SANITIZE", "1")];

fn run_block(declarations: &str, body: &str) -> Vec<u32> {
    Kernel::new(declarations, body).run(1, THREADS as usize)
}

fn each_thread(value: impl Fn(u32) -> u32) -> Vec<u32> {
    (0..THREADS).map(value).collect()
}

#[test]
fn a_missing_barrier_gives_a_wrong_answer() {
    for (barrier, partner) in [
        ("__syncthreads();", 255),
        ("__builtin_amdgcn_wave_barrier();", 1),
    ] {
        let swap = |barrier| {
            let body = format!(
                "__shared__ unsigned s[256]; s[thread] = thread; {barrier} out[thread] = s[thread ^ {partner}];"
            );
            run_block("", &body)
        };
        let expected = each_thread(|thread| thread ^ partner);
        assert_eq!(swap(barrier), expected);
        assert_ne!(swap(""), expected);
    }
}

#[test]
fn a_truncated_ballot_is_wrong_at_wave_64_only() {
    for wave in [32, 64] {
        passes(&[("EMULATOR_WAVE", &wave.to_string())], || {
            let counts = run_block(
                "",
                "auto all = __ballot(1); out[thread] = thread ? __popcll(all) : __popc(all);",
            );
            assert_eq!(counts[..2], [32, wave]);
        });
    }
}

#[test]
fn shuffles_and_votes_follow_hip() {
    let body = "out[thread] = __shfl(thread, 3, 16) | __shfl_up(thread, 2, 8) << 8
        | __shfl_down(thread, 1, 32) << 16 | __shfl_xor(thread, 5) << 24;";
    let expected = |t: u32| {
        let (up, down) = (
            if t % 8 < 2 { t } else { t - 2 },
            if t % 32 == 31 { t } else { t + 1 },
        );
        (t / 16 * 16 + 3) | up << 8 | down << 16 | (t ^ 5) << 24
    };
    assert_eq!(run_block("", body), each_thread(expected));

    let body = "if (thread >= 200) return;
        out[0] = __syncthreads_count(thread % 2); out[1] = __syncthreads_or(thread == 7);
        out[2] = __syncthreads_and(thread < 200); out[3] = __syncthreads_and(thread < 199);
        out[4] = __all(thread < 200); out[5] = __any(thread == 200);";
    assert_eq!(run_block("", body)[..6], [100, 1, 1, 0, 1, 0]);
}

#[test]
fn every_form_of_shared_declaration_works() {
    let declarations = r#"
        extern __shared__ unsigned outer_dynamic[];
        __shared__ unsigned outer[256];
        __device__ unsigned counter;
        template <class A, class B> struct Pair { A a; B b; };
        template <class T> __device__ T& slot() { static __shared__ T items[256]; return items[threadIdx.x]; }
        constexpr char text[] = "__shared__ \" {";"#;
    let body = "
        extern __shared__ __align__(16) unsigned dynamic[];
        __shared__ alignas(16) Pair<int, unsigned[1 << 8]> first, second[2];
        dynamic[thread] = outer[thread] = first.b[thread] = second[1].b[thread] = slot<unsigned>() = thread;
        atomicAdd(&counter, 1);
        __syncthreads();
        unsigned i = 255 - __shfl(thread, __lane_id());
        out[thread] = outer_dynamic[i] + outer[i] + first.b[i] + second[1].b[i] + slot<unsigned>() + counter
            + text[thread % 2];";
    for settings in [&[], SANITIZE] {
        passes(settings, || {
            assert_eq!(
                run_block(declarations, body),
                each_thread(|t| 4 * (255 - t) + t + 256 + u32::from(b'_'))
            );
        });
    }
}

#[test]
fn each_block_finds_garbage_in_shared_memory() {
    let body = "__shared__ unsigned s; if (thread == 0) { out[blockIdx.x] = s; s = 0; }";
    assert_eq!(Kernel::new("", body).run(3, 3), [0xCDCD_CDCD; 3]);
}

#[test]
fn each_block_of_a_grid_runs_once_and_out_of_order() {
    let kernel = Kernel::new(
        "",
        "out[blockIdx.y * gridDim.x + blockIdx.x] = atomicAdd(&out[600], 1);",
    );
    let out = allocate(601);
    check(hipMemsetAsync(out, 0, 601 * 4, kernel.stream));
    check(kernel.launch([30, 20], 1, 0, out));
    let mut turns = download(out, 600, kernel.stream);
    assert!(!turns.is_sorted());
    turns.sort_unstable();
    assert!(turns.into_iter().eq(0..600));
}

/// Each block publishes the count of blocks up to its own, once the one before it has.
fn chain(position: &str) -> Vec<u32> {
    let body = format!(
        "__shared__ unsigned position;
        if (thread == 0) position = {position};
        __syncthreads();
        unsigned before = 0;
        if (thread == 0 && position > 0)
            while (!(before = __hip_atomic_load(&out[position - 1], __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT))) {{}}
        __syncthreads();
        if (thread == 0) out[position] = before + 1;"
    );
    Kernel::new("", &body).run(100, 101)
}

#[test]
fn a_block_may_wait_only_for_one_that_has_started() {
    passes(&[], || {
        assert!(
            chain("atomicAdd(&out[100], 1)")
                .into_iter()
                .eq((1..=100).chain([100]))
        )
    });
    dies_saying(&[], "it hangs", || drop(chain("blockIdx.x")));
}

#[test]
fn a_fault_ends_the_process_and_names_the_kernel() {
    let fault = |body| move || drop(run_block("", body));
    dies_saying(&[], "fault in kernel probe", fault("out[thread + 1] = 0;"));
    dies_saying(
        &[],
        "at byte 1024 of an allocation of 1024",
        fault("out[0] = out[256];"),
    );
    dies_saying(
        &[],
        "bad or misaligned",
        fault("extern __shared__ int s[]; s[thread + 1] = 0;"),
    );
    dies_saying(
        &[],
        "different ballots",
        fault("if (thread % 2) __ballot(1); __syncthreads();"),
    );
    dies_saying(
        &[],
        "bytes of shared memory",
        fault("__shared__ int s[16384]; s[0] = 1;"),
    );
    dies_saying(&[], "division by zero", fault("out[0] = thread / out[1];"));
}

#[test]
fn a_small_overrun_shows_at_the_free() {
    dies_saying(&[], "wrote past the end", || {
        let (kernel, out) = (Kernel::new("", "out[3] = 0;"), allocate(3));
        check(kernel.launch([1, 1], 1, 0, out));
        hipFree(out);
    });
}

#[test]
fn the_sanitizer_lets_a_sound_kernel_run_again() {
    passes(SANITIZE, || {
        let kernel = Kernel::new("", "atomicAdd(out, __any(1));");
        assert_eq!([1, 2].map(|blocks| kernel.run(blocks, 1)), [[256], [512]]);
    });
}

#[test]
fn the_sanitizer_sees_what_guard_pages_do_not() {
    let fault = |body| move || drop(Kernel::new("", body).run(1, 3));
    dies_saying(
        SANITIZE,
        "at byte 12 of an allocation of 12",
        fault("out[0] = out[3];"),
    );
    dies_saying(
        SANITIZE,
        "bad or misaligned",
        fault("__shared__ int s[9]; *(int*)((size_t)s + out[0] + 36) = 1;"),
    );
    dies_saying(
        SANITIZE,
        "shift exponent 32",
        fault("out[0] = 1u << thread % 33;"),
    );
    dies_saying(SANITIZE, "bad or misaligned", || {
        let (kernel, mut pageable) = (Kernel::new("", "out[0] = 1;"), vec![0u32]);
        check(kernel.launch([1, 1], 1, 0, pageable.as_mut_ptr() as usize));
        hipStreamSynchronize(kernel.stream);
    });
}

#[test]
fn a_launch_past_a_limit_is_refused() {
    let kernel = Kernel::new("", "");
    check(kernel.launch([1, 1], THREADS, 64 << 10, 0));
    for (grid, threads, shared_bytes) in [
        ([1, 1], THREADS + 1, 0),
        ([1, 1], 0, 0),
        ([0, 1], 1, 0),
        ([1 << 24, 1], 256, 0),
        ([1, 1 << 16], 1, 0),
        ([1, 1], 1, (64 << 10) + 1),
    ] {
        assert_eq!(kernel.launch(grid, threads, shared_bytes, 0), 9);
    }
}

#[test]
fn a_compile_error_has_its_line_in_the_log() {
    let log = compile("\n__global__ void f() {\n  uint32_t x;\n}", "gfx942").unwrap_err();
    assert!(
        log.contains("program:3") && log.contains("uint32_t"),
        "{log}"
    );
}

#[test]
fn an_unknown_architecture_ends_the_process_as_in_hiprtc() {
    dies_saying(&[], "gfx950", || drop(compile("", "gfx950")));
}

#[test]
fn a_damaged_or_foreign_code_object_is_refused() {
    check(hipSetDevice(0));
    let mut code = compile("", "gfx906").unwrap();
    assert_eq!(hipModuleLoadData(&mut 0, code.as_ptr()), 209);
    code[1000] ^= 1;
    assert_eq!(hipModuleLoadData(&mut 0, code.as_ptr()), 200);
}
