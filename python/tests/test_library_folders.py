"""Which of pip's folders the package offers to the library search."""

import sys
from pathlib import Path

import pytest
from datafusion_gpu_sort._libraries import installed_folders


def test_folders_come_in_order_of_preference(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    folders = [
        tmp_path / "venv/torch/lib",
        tmp_path / "venv/_rocm_sdk_core/lib",
        tmp_path / "venv/nvidia/cu13/lib",
        tmp_path / "venv/nvidia/cuda_nvrtc/lib",
        tmp_path / "system/nvidia/cu13/lib",
    ]
    for folder in folders:
        folder.mkdir(parents=True)
    monkeypatch.setattr(sys, "path", [str(tmp_path / "venv"), str(tmp_path / "system")])
    assert list(map(Path, installed_folders())) == folders


def test_the_working_directory_is_not_searched(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    (tmp_path / "torch/lib").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", ["", "."])
    assert list(installed_folders()) == []
