"""Time and peak memory of read_cohort against pandas, on simulated tables and a GDC cart.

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
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

STAR = ["unstranded", "stranded_first", "stranded_second"]
STAR += ["tpm_unstranded", "fpkm_unstranded", "fpkm_uq_unstranded"]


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


def write_cart(folder, values):
    """Write a STAR file for each sample, and the sample sheet."""
    genes = pa.array([f"ENSG{j:011d}.1\tGENE{j}\tprotein_coding" for j in range(values.shape[1])])
    head = "# gene-model: GENCODE v36\ngene_id\tgene_name\tgene_type\t" + "\t".join(STAR) + "\n"
    head += "N_unmapped\t\t\t900\t900\t900\t\t\t\n"
    names = [f"{i}.rna_seq.augmented_star_gene_counts.tsv" for i in range(len(values))]
    for name, row in zip(names, values, strict=True):
        measures = [row, row // 2, row // 3, *((row / k).round(4) for k in (7, 11, 13))]
        cells = [pa.array(measure).cast("string") for measure in measures]
        lines = pc.binary_join_element_wise(genes, *cells, "\t").to_pylist()
        (folder / name).write_text(head + "\n".join(lines) + "\n")
    ids = [f"P{i:05d}" for i in range(len(values))]
    sheet = pd.DataFrame({"File Name": names, "Case ID": ids, "Sample ID": [f"{i}-T" for i in ids]})
    sheet.to_csv(folder / "gdc_sample_sheet.tsv", sep="\t", index=False)


def pandas_cart(folder):
    sheet = pd.read_csv(folder / "gdc_sample_sheet.tsv", sep="\t")
    options = {"sep": "\t", "skiprows": 1, "index_col": 0, "usecols": ["gene_id", "unstranded"]}
    columns = {
        case: pd.read_csv(folder / name, **options)["unstranded"].iloc[1:]
        for case, name in zip(sheet["Case ID"], sheet["File Name"], strict=True)
    }
    return pd.DataFrame(columns).T


def write_parquet(folder, values):
    write(folder, values[:, :1], "rows")
    (folder / "rna.csv").unlink()
    table = pd.DataFrame(values.astype(np.float32), [f"P{i:05d}" for i in range(len(values))])
    table.add_prefix("GENE").to_parquet(folder / "rna.parquet", index=True)


def memory(field):
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", status)[1])


def measure(reader, folder):
    from sksurvomics import read_cohort

    before, start, cpu = memory("VmRSS"), time.perf_counter(), time.process_time()
    if reader == "ours":
        table = read_cohort(folder).views["rna"]
    elif (folder / "rna.csv").exists():
        table = pd.read_csv(folder / "rna.csv", index_col=0)
    elif (folder / "rna.parquet").exists():
        table = pd.read_parquet(folder / "rna.parquet")
    else:
        table = pandas_cart(folder)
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
    parser.add_argument("--only", choices=["csv", "cart", "parquet"])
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

    def report(title, layout, values, write_to):
        with tempfile.TemporaryDirectory() as name:
            write_to(Path(name), values)
            ours, peer = (run(r, name, repeats, args.clock) for r in ("ours", "pandas"))
        np.testing.assert_allclose(ours["sum"], peer["sum"], rtol=1e-9)
        size = 4 * values.size
        print(
            f"| {len(values):,} × {values.shape[1]:,} {title} | {layout} "
            f"| {ours[args.clock]:.2f} | {peer[args.clock]:.2f} "
            f"| {peer[args.clock] / ours[args.clock]:.1f}× "
            f"| {ours['peak'] / size:.1f}× | {peer['peak'] / size:.1f}× |",
            flush=True,
        )

    if args.only in (None, "csv"):
        for kind, n_genes in product(["log expression", "counts"], widths):
            values = simulate(kind, n_patients, n_genes)
            for side in "rows", "columns":
                report(kind, side, values, partial(write, patients_in=side))
    if args.only in (None, "cart"):
        values = simulate("counts", n_patients // 2, widths[-1])
        report("GDC cart", "a file each", values, write_cart)
    if args.only in (None, "parquet"):
        values = simulate("log expression", 30 * n_patients, widths[-1] // 20)
        report("Parquet", "rows", values, write_parquet)


if __name__ == "__main__":
    main()
