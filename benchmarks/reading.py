"""Time and peak memory of read_cohort against pandas.read_csv, on simulated tables.

Each read runs in a fresh process. read_cohort uses two threads and pandas one; `--clock cpu`
counts both. Memory is the peak above the interpreter's own after its imports, as a multiple of
the table's float32 size; it needs Linux.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


def simulate(kind, n_patients, n_genes):
    rng = np.random.default_rng(0)
    if kind == "counts":
        return rng.poisson(rng.lognormal(2, 2, n_genes), (n_patients, n_genes))
    values = rng.normal(8, 2, (n_patients, n_genes)).round(3)
    values[rng.random(values.shape) < 0.01] = np.nan
    return values


def write(folder, values, patients_in):
    patients = [f"P{i:05d}" for i in range(len(values))]
    genes = [f"GENE{j}" for j in range(values.shape[1])]
    outcome = pd.DataFrame({"os_time": np.arange(len(values)), "os_event": 1}, patients)
    outcome.to_csv(folder / "outcome.csv", index_label="patient_id")
    down, across = (patients, genes) if patients_in == "rows" else (genes, patients)
    with (folder / "rna.csv").open("w") as file:
        print("", *across, sep=",", file=file)
        for label, row in zip(down, values if patients_in == "rows" else values.T, strict=True):
            cells = pa.array(row, from_pandas=True).cast("string").fill_null("NA")
            line = pc.binary_join(pa.ListArray.from_arrays([0, len(cells)], cells), ",")
            print(label, line[0].as_py(), sep=",", file=file)


def memory(field):
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", status)[1])


def measure(reader, folder):
    from sksurvomics import read_cohort

    before, start, cpu = memory("VmRSS"), time.perf_counter(), time.process_time()
    if reader == "pandas":
        table = pd.read_csv(folder / "rna.csv", index_col=0)
    else:
        table = read_cohort(folder).views["rna"]
    result = {
        "wall": time.perf_counter() - start,
        "cpu": time.process_time() - cpu,
        "peak": memory("VmHWM") - before,
        "sum": np.nansum(table.to_numpy(np.float32), dtype=np.float64),
    }
    print(json.dumps(result))


def run(reader, folder, repeats, clock):
    command = [sys.executable, __file__, "--measure", reader, str(folder)]
    env = os.environ | {"OMP_NUM_THREADS": "1"}
    results = [json.loads(subprocess.check_output(command, env=env)) for _ in range(repeats)]
    return min(results, key=lambda result: result[clock])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small tables, to check the script")
    parser.add_argument("--genes", type=int, nargs="+", default=[6_000, 60_000])
    parser.add_argument("--repeats", type=int, default=2, help="the fastest is reported")
    parser.add_argument("--clock", choices=["wall", "cpu"], default="wall")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        return measure(args.measure[0], Path(args.measure[1]))

    n_patients, widths, repeats = (
        (200, [2_000], 1) if args.quick else (1_000, args.genes, args.repeats)
    )
    print("| Table | Patients in | read_cohort (s) | pandas (s) | Speed-up | Peak | pandas' peak |")
    print("|---|---|---|---|---|---|---|")
    for kind in "log expression", "counts":
        for n_genes in widths:
            values = simulate(kind, n_patients, n_genes)
            for patients_in in "rows", "columns":
                with tempfile.TemporaryDirectory() as name:
                    write(Path(name), values, patients_in)
                    ours, peer = (run(r, name, repeats, args.clock) for r in ("ours", "pandas"))
                np.testing.assert_allclose(ours["sum"], peer["sum"], rtol=1e-9)
                size = 4 * values.size
                print(
                    f"| {n_patients:,} × {n_genes:,} {kind} | {patients_in} "
                    f"| {ours[args.clock]:.2f} | {peer[args.clock]:.2f} "
                    f"| {peer[args.clock] / ours[args.clock]:.1f}× "
                    f"| {ours['peak'] / size:.1f}× | {peer['peak'] / size:.1f}× |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
