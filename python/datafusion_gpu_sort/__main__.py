"""`python -m datafusion_gpu_sort check`."""

import sys

from . import _native

if __name__ == "__main__":
    _native.show_progress(False)
    sys.exit(_native.run_command(sys.argv[1:]))
