"""How long small jobs take from a cold process: python -m benchmarks.startup"""

import os
import subprocess
import sys
import tempfile

from benchmarks.measuring import print_header, print_row, timed

SMALL_JOB = """
import numpy, annreg
rng = numpy.random.default_rng(0)
y = rng.integers(10, size=2000)
X = rng.normal(size=(10, 64))[y] + 2 * rng.normal(size=(2000, 64))
annreg.find_label_issues(X.astype("float32"), numpy.where(rng.random(2000) < 0.1, 0, y))
"""


def best_time(*arguments, repeats=5, **environment):
    command, settings = [sys.executable, *arguments], os.environ | environment
    return min(timed(subprocess.check_output, command, env=settings)[0] for _ in range(repeats))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        first = best_time("-c", SMALL_JOB, repeats=1, NUMBA_CACHE_DIR=cache)
        warm = best_time("-c", SMALL_JOB, NUMBA_CACHE_DIR=cache)
    baseline = best_time("-c", "import sklearn.neighbors")
    print_header("process", "seconds")
    print_row("`import sklearn.neighbors`", f"{baseline:.2f}")
    print_row("import annreg and clean 2,000 × 64", f"{warm:.2f} ({warm / baseline:.2f}× that)")
    print_row("the same on the first run ever, which compiles", f"{first:.1f}")
    print_row("`annreg --help`", f"{best_time('-m', 'annreg', '--help'):.2f}")
