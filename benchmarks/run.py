"""Run benchmarks, and write their tables into the manual. A rerun resumes.

python benchmarks/run.py [DATA] [--all | --only accuracy priors] [--again]

By default it runs those behind the README's figures, which need DATA.
DATA holds `cohorts/`, `families/`, `events/ipssm_mds` and `priors/gene_sets/reactome.gmt`; without
it, only the benchmarks on simulated data run. Each one's output is kept in build/bench. In the
manual, the table below a line `<!-- benchmark NAME N -->` is the Nth that benchmark NAME prints.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
KEPT = ROOT / "build" / "bench"
SEVEN = "{data}/cohorts --endpoint tcga_brca=pfi --skip tcga_pancan"
ADELIE = "--adelie {build}/adelie/bin/python"
FLEXYNESIS = "--flexynesis {build}/flexynesis/bin/flexynesis"
BENCHMARKS = {
    "cox_speed": f"cox_speed.py {ADELIE}",
    "statistics_speed": "statistics_speed.py",
    "biobank": f"biobank.py {ADELIE}",
    "deep_cox_speed": "deep_cox_speed.py",
    "neural_speed": "neural_speed.py --repeats 2",
    "reading": "reading.py",
    "scale": "scale.py --models auto signature multiview-cox linear-cox cca dlvpm deep-cox vae",
    "statistics_validity": "statistics_validity.py --jobs -1",
    "simulated_gap": "simulated_gap.py",
    "intervals": "intervals.py",
    "reference_validity": "reference_validity.py",
    "validation_intervals": "validation_intervals.py",
    "whole_jobs": "whole_jobs.py {data}/cohorts/tcga_brca --endpoint pfi",
    "accuracy": f"accuracy.py {SEVEN} --jobs -1 --output {{work}}",
    "omics_alone": f"accuracy.py {SEVEN} --jobs -1 --output {{work}} --without clinical",
    "auto_stress": f"auto_stress.py {SEVEN}",
    "added_value": f"added_value.py {SEVEN} --gene-sets {{data}}/priors/gene_sets/reactome.gmt",
    "follow_up": f"follow_up.py {SEVEN} --causes {{data}}/events/ipssm_mds",
    "benefit": "benefit.py {data}/cohorts/metabric --rscript {build}/grf/bin/Rscript",
    "external": "external.py {data}/families",
    "priors": f"priors.py {SEVEN} metabric --families {{data}}/families",
    "true_patients": "true_patients.py {data}/cohorts --endpoint tcga_brca=pfi",
    "within_strata": "within_strata.py {data}/cohorts/tcga_pancan --jobs -1",
    "pretraining": "pretraining.py {data}/cohorts/tcga_pancan --jobs -1",
    "explanation": "explanation.py {data}/cohorts/tcga_gbmlgg --without clinical",
    "growth": "growth.py",
    "factors": "factors.py {data}/cohorts --endpoint tcga_brca=pfi",
    "flexynesis": f"flexynesis_peer.py {SEVEN} --output {{work}} {FLEXYNESIS}",
}
README = ["accuracy", "external", "whole_jobs"]
TABLE = r"(?:^\|.*\n)+"


def run(name, data):
    """Run a benchmark, and keep its output if it finishes."""
    places = {"data": data, "build": ROOT / "build", "work": KEPT / name}
    script, *arguments = (word.format(**places) for word in shlex.split(BENCHMARKS[name]))
    path = os.pathsep.join([str(ROOT), str(ROOT / "build" / "peers")])
    print(f"{name} ...", end=" ", flush=True)
    start, partial = time.perf_counter(), KEPT / f"{name}.partial"
    with partial.open("w") as output, (KEPT / f"{name}.log").open("w") as log:
        command = [sys.executable, ROOT / "benchmarks" / script, *arguments]
        environment = os.environ | {"PYTHONPATH": path, "PYTHONUTF8": "1"}
        failed = subprocess.run(command, stdout=output, stderr=log, env=environment).returncode
    print(
        f"failed: see {log.name}" if failed else f"{time.perf_counter() - start:.0f} s", flush=True
    )
    if not failed:
        partial.replace(KEPT / f"{name}.md")
    return not failed


def with_tables(page, kept):
    """Return a page with each marked table replaced by the one that is kept, if any."""

    def table(found):
        if not (output := kept / f"{found[2]}.md").exists():
            return found[0]
        tables = re.findall(TABLE, output.read_text(encoding="utf-8"), re.MULTILINE)
        return f"{found[1]}\n\n{tables[int(found[3]) - 1]}"

    return re.sub(rf"(<!-- benchmark (\w+) (\d+) -->)\n\n{TABLE}", table, page, flags=re.MULTILINE)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--only", nargs="*", choices=BENCHMARKS, default=README)
    parser.add_argument("--all", action="store_true", help="for a release; it takes hours")
    parser.add_argument("--again", action="store_true", help="forget what is kept of these")
    args = parser.parse_args()
    wanted = BENCHMARKS if args.all else args.only
    names = [name for name in wanted if args.data or "{data}" not in BENCHMARKS[name]]
    if not names:
        parser.error("These benchmarks need DATA. --all without it runs the simulated ones.")
    KEPT.mkdir(parents=True, exist_ok=True)
    for name in names if args.again else ():
        (KEPT / f"{name}.md").unlink(missing_ok=True)
        shutil.rmtree(KEPT / name, ignore_errors=True)
    failed = [n for n in names if not ((KEPT / f"{n}.md").exists() or run(n, args.data))]
    for page in (ROOT / "docs").rglob("*.md"):
        page.write_text(with_tables(page.read_text(encoding="utf-8"), KEPT), encoding="utf-8")
    if failed:
        raise SystemExit(f"These failed, and keep their tables: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
