"""From a folder of tables to a report.

python examples/own_files.py my_cohort/ --endpoint os
python examples/own_files.py                # writes a simulated folder to imitate, and reads it
"""

import argparse
from pathlib import Path

import sksurvomics as sk

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("cohort", nargs="?", help="a table per view, and an outcome table")
parser.add_argument("--endpoint", default="os")
parser.add_argument("--output", default="own-files-run")
parser.add_argument("--quick", action="store_true", help="three folds")
args = parser.parse_args()

folder = args.cohort or f"{args.output}-simulated-cohort"
if not args.cohort and not Path(folder).exists():
    sk.write_cohort(sk.make_cohort(200, random_state=0), folder)

cohort = sk.read_cohort(folder)
print(cohort)
X, y = cohort.to_xy(args.endpoint)

result = sk.compare(
    ["auto"], X, y, cv=3 if args.quick else None, endpoint=args.endpoint, output=args.output
)
print(result)

attributions = sk.explain(sk.make_model("auto").fit(X, y), X)
result.to_html(f"{args.output}/report.html", attributions=attributions, title=Path(folder).name)
print(f"Open {args.output}/report.html")
