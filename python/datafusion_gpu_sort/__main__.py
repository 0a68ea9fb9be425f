"""`python -m datafusion_gpu_sort`, with the commands `check` and `sort`."""

import signal
import sys

from . import _native

if __name__ == "__main__":
    # So that a sort which a scheduler stops also removes its files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        sys.exit(_native.run_command(sys.argv[1:]))
    except (MemoryError, OSError, RuntimeError, ValueError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
