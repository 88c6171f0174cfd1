"""Time and peak memory of each preset's fit, each in a fresh process; and the import time.

python benchmarks/scale.py [--quick] [--models auto vae]     # simulated, wide and tall
python benchmarks/scale.py --cohort tcga_pancan/ --models ridge multiview-cox auto
"""

import argparse
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import sksurvomics as sk

N_TEST = 200
SHAPES = [(1000, 6000), (1000, 60_000), (10_000, 500), (100_000, 500)]


def simulate(n, p):
    views = {
        "rna": ("count", p * 3 // 5),
        "cnv": ("continuous", p * 3 // 10),
        "mutation": ("binary", p // 10),
    }
    return sk.make_cohort(n, views, random_state=0).to_xy("os")


def measure(name, X, y, clock):
    """Return seconds, the process's peak in GB with libraries and data, and a held-out C."""
    model = sk.make_model("linear-cox" if name == "ridge" else name, random_state=0)
    if name == "ridge":
        model.set_params(cox=sk.PenalizedCox())
    model.fit(*simulate(60, 60))  # imports and compiled kernels are not part of the job
    start = clock()
    model.fit(X[:-N_TEST], y[:-N_TEST])
    seconds = clock() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return f"{seconds:.1f} s, {peak:.1f} GB, C {model.score(X[-N_TEST:], y[-N_TEST:]):.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=sk.PRESETS, choices=["ridge", *sk.PRESETS])
    parser.add_argument("--cohort", help="a folder, in place of the simulated shapes")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    args = parser.parse_args()
    clock = time.process_time if args.cpu_time else time.perf_counter

    program = "from time import time; t = time(); import sksurvomics; print(time() - t)"
    seconds = float(subprocess.check_output([sys.executable, "-c", program]))
    print(f"import sksurvomics: {seconds:.4f} s\n")
    with ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as pool:
        pool.submit(int).result()  # a worker's peak starts from its parent's, so start that small
        if args.cohort:
            tables = [sk.read_cohort(args.cohort).to_xy("os")]
        else:
            tables = [simulate(n + N_TEST, p) for n, p in ([(100, 200)] if args.quick else SHAPES)]
        shapes = [f"{len(X) - N_TEST:,} × {X.shape[1]:,}" for X, _ in tables]
        print(f"| Preset | {' | '.join(shapes)} |")
        print("|" + "---|" * (len(tables) + 1))
        for name in args.models:
            results = [pool.submit(measure, name, X, y, clock).result() for X, y in tables]
            print(
                f"| `{name}` | {' | '.join(results)} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
