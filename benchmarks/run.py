"""Time endosift beside its peers on one thread, and print Markdown tables.

python benchmarks/run.py [GROUP...]
"""

import os
import platform
import sys
from importlib import import_module

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"):
    os.environ[variable] = "1"

import cv2  # noqa: E402
from harness import HEADER, measure, row  # noqa: E402

GROUPS = (
    *("features", "coding", "bundle", "field", "models", "commands"),
    *("scale", "archive", "mosaics", "app", "reading", "versions"),
)


def main() -> None:
    cv2.setNumThreads(1)
    print(f"Python {platform.python_version()} on {platform.machine()}, {os.cpu_count()} cores")
    for group in sys.argv[1:] or GROUPS:
        module = import_module(f"bench_{group}")
        print(f"\n### {group.capitalize()}\n")
        if hasattr(module, "cases"):
            print(HEADER)
            for case in module.cases():
                ours, peer = measure(case.ours, case.peer)
                print(row(case.work, ours, case.peer_name, peer), flush=True)
        for line in getattr(module, "lines", tuple)():
            print(line, flush=True)


if __name__ == "__main__":
    main()
