"""Finds the vendors' libraries that pip has installed."""

import os
import sys
from collections.abc import Iterator

# Those of PyTorch, rocm-sdk-core, nvidia-cuda-nvrtc and nvidia-cuda-nvrtc-cu12. PyTorch's
# own ROCm comes first: it will load that copy whatever we do, and two cannot share a process.
_FOLDERS = ("torch/lib", "_rocm_sdk_core/lib", "nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib")


def installed_folders() -> Iterator[str]:
    # A relative entry is the working directory, from which no library should be loaded.
    for root in filter(os.path.isabs, sys.path):
        folders = (os.path.join(root, folder) for folder in _FOLDERS)
        yield from filter(os.path.isdir, folders)
