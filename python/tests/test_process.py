"""How the package behaves in a process. These tests need the emulator."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest


def test_importing_starts_no_thread_and_a_small_sort_no_driver(python):
    python("""
        import subprocess
        check = (
            "import os, sys, datafusion_gpu_sort;"
            "assert len(os.listdir('/proc/self/task')) == 1 and 'pyarrow' not in sys.modules"
        )
        subprocess.run([sys.executable, "-c", check], check=True)

        def has_driver():
            return "hip" in open("/proc/self/maps").read()

        assert is_sorted(gpu.sort(numbers(10), "k")) and not has_driver()
        assert is_sorted(gpu.sort(numbers(10), "k", mode="require")) and has_driver()
    """)


def test_check_runs_as_a_module():
    def run(*arguments):
        command = [sys.executable, "-m", "datafusion_gpu_sort", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    report = run("check", "--rows", "2000")
    assert report.returncode == 0 and report.stdout.count("same answer") == 10
    missing = run("check", "no such.parquet", "--by", "k")
    assert missing.returncode == 1 and "no such.parquet" in missing.stderr
    assert run("check", "--by", "k").returncode == 2


def test_auto_moves_to_the_gpu_once_that_has_started(python):
    python('gpu.sort(numbers(10), "k", mode="require")')
    python("""
        time.sleep(3)  # Only an old process starts the GPU for sorts that may follow.
        data = numbers(1 << 18)
        result = gpu.sort(data, "k")
        assert result.fallback_reasons == ["the device is still starting"]
        while result.fallback_reasons == ["the device is still starting"]:
            assert is_sorted(result)
            result = gpu.sort(data, "k")
        assert is_sorted(result) and result.gpu_rows == len(data)
    """)


def test_with_no_gpu(python):
    script = """
        import pytest
        with pytest.raises(RuntimeError, match="no usable GPU"):
            gpu.sort(numbers(10), "k", mode="require")
        result = gpu.sort(numbers(1 << 18), "k")
        assert is_sorted(result) and "no usable GPU" in result.fallback_reasons[0]
        session = gpu.Session()
        session.register("t", numbers(1 << 18))
        assert is_sorted(session.sql("SELECT * FROM t ORDER BY k"))
    """
    python(script, EMULATOR_DEVICES=0, CUDA_VISIBLE_DEVICES="")


def test_a_fault_falls_back_and_stays_stable(python):
    python("""
        import ctypes
        emulator = ctypes.CDLL(os.environ["ROCM_PATH"] + "/lib/libamdhip64.so")
        data = numbers(1 << 18)
        data = data.append_column("ties", pa.array(data["k"].to_numpy() % 7))
        gpu.sort(data, "ties", mode="require")
        before = emulator.emulator_calls()
        assert gpu.sort(data, "ties").gpu_rows
        calls = emulator.emulator_calls() - before
        for failing in (1, calls - 1):
            emulator.emulator_fail_call(ctypes.c_uint64(failing))
            result = gpu.sort(data, "ties")
            assert result.fallback_reasons and pa.table(result).equals(data.sort_by("ties"))
    """)


def test_a_table_larger_than_the_gpu_stays_stable(python):
    script = """
        data = numbers(600_000)
        data = data.append_column("ties", pa.array(data["k"].to_numpy() % 7))
        assert pa.table(gpu.sort(data, "ties", mode="require")).equals(data.sort_by("ties"))
    """
    python(script, EMULATOR_MEMORY=16 << 20)


def test_libraries_that_pip_installed_are_found(python, tmp_path):
    (tmp_path / "_rocm_sdk_core").mkdir()
    (tmp_path / "_rocm_sdk_core/lib").symlink_to(Path(os.environ["ROCM_PATH"], "lib"))
    script = 'assert is_sorted(gpu.sort(numbers(10), "k", mode="require", device="hip:0"))'
    python(script, ROCM_PATH=None, PYTHONPATH=tmp_path)


ENDLESS = {
    "sort": 'gpu.sort(numbers(1_000_000), "k", mode="require")',
    "sql": 'gpu.Session().sql("SELECT sum(value) FROM range(1000000000000000)")',
    "stream": 'gpu.sort(duckdb.sql("FROM range(1e15::BIGINT) t(k) WHERE k % 99 = 0"), "k")',
}


@pytest.mark.parametrize("call", ENDLESS)
def test_another_thread_runs_and_ctrl_c_interrupts(python, call):
    script = f"""
        import ctypes, signal, threading
        import duckdb, pytest
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            {ENDLESS[call]}
        assert is_sorted(gpu.sort(numbers(10), "k"))
    """
    python(script, EMULATOR_LINK=500_000)


def test_ctrl_c_removes_a_write_before_python_exits(python, tmp_path):
    python(f"""
        import glob, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.chdir({str(tmp_path)!r})

        def interrupt():
            while len(glob.glob(".*/*")) < 100:
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=interrupt, daemon=True).start()
        session = gpu.Session({{"datafusion.execution.soft_max_rows_per_output_file": 500}})
        rows = "SELECT * FROM range(1000000000) ORDER BY value"
        try:
            session.sql(f"COPY ({{rows}}) TO 'ranges/' STORED AS PARQUET")
        except KeyboardInterrupt:
            os._exit(0)
        sys.exit(1)
    """)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("before", "status"),
    [("", 0), ('gpu.sort(data, "k", mode="off")', 7), ('gpu.sort(data, "k", mode="require")', 7)],
)
def test_a_forked_child_works_or_names_spawn(python, before, status):
    python(f"""
        data = numbers(100)
        {before}
        if os.fork() == 0:
            try:
                os._exit(0 if is_sorted(gpu.sort(data, "k", mode="require")) else 1)
            except RuntimeError as error:
                os._exit(7 if "spawn" in str(error) else 1)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == {status}
        assert is_sorted(gpu.sort(data, "k"))
    """)


def test_exit_while_the_gpu_starts(python):
    python('assert not gpu.sort(numbers(1 << 18), "k").gpu_rows')


@pytest.mark.parametrize("with_ibis", [False, True])
def test_the_manual(python, tmp_path, with_ibis):
    if with_ibis:
        pytest.importorskip("ibis")
    page = Path(__file__).parents[2].joinpath("docs/python.md").read_text()
    examples = re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    examples = [code for code in examples if with_ibis or "import ibis" not in code]
    assert examples
    python("\n".join([f"os.chdir({str(tmp_path)!r})", *examples]))
