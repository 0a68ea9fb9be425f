"""Finds the vendors' libraries that pip has installed."""

import os
import sys
from collections.abc import Iterator

# Those of nvidia-cuda-nvrtc, nvidia-cuda-nvrtc-cu12 and rocm-sdk-core.
_FOLDERS = ("nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib", "_rocm_sdk_core/lib")


def installed_folders() -> Iterator[str]:
    # A relative entry is the working directory, from which no library should be loaded.
    for root in filter(os.path.isabs, sys.path):
        folders = (os.path.join(root, folder) for folder in _FOLDERS)
        yield from filter(os.path.isdir, folders)
