"""The progress bar. These tests need the emulator, whose slow link makes a sort long."""

import pytest

CALLS = {
    "sort": 'gpu.sort(data, "k", mode="require")',
    "sql": 'session.sql("SELECT * FROM t ORDER BY k")',
}


def shown_by(python, call, stderr, check):
    script = f"""
        import io

        class Terminal(io.StringIO):
            def isatty(self):
                return True

        class Notebook(io.StringIO):
            __module__ = "ipykernel.iostream"

        data, session = numbers(400_000), gpu.Session({{"gpu_sort.mode": "require"}})
        session.register("t", data)
        sys.stderr = stderr = {stderr}
        try:
            assert is_sorted({call})
        finally:
            sys.stderr = sys.__stderr__
        shown = stderr and stderr.getvalue()
        assert {check}, shown
    """
    python(script, EMULATOR_LINK=2_000_000)


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("stderr", ["Terminal()", "Notebook()"])
def test_a_long_sort_shows_its_rows_and_erases_them(python, call, stderr):
    shown_by(python, CALLS[call], stderr, r'"400,000 rows" in shown and shown.endswith("  \r")')


@pytest.mark.parametrize(
    "stderr", ["io.StringIO()", "None", "gpu.show_progress(False) or Terminal()"]
)
def test_it_is_silent_elsewhere(python, stderr):
    shown_by(python, CALLS["sort"], stderr, "not shown")
