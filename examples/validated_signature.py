"""From cohorts' files to a 20-gene signature, its formula, and a page that validates it."""

import argparse
from pathlib import Path

import sksurvomics as sk

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", nargs="?", type=Path, help="a folder of cohorts; simulated if absent")
parser.add_argument("--train", nargs="+", default=["nki", "gse3143_duke"], help="two or more")
parser.add_argument("--quick", action="store_true")
args = parser.parse_args()

if args.folder:
    cohorts = {p.name: sk.read_cohort(p, time_unit="days") for p in sorted(args.folder.glob("*/"))}
    training = sk.combine_cohorts({name: cohorts.pop(name) for name in args.train})
else:
    X, y = sk.make_cohort(200 if args.quick else 800, random_state=0).to_xy("os")
    training, cohorts = (X[::2], y[::2]), {"simulated": (X[1::2], y[1::2])}

# Each other cohort is scored on the first of these endpoints that it has.
result = sk.validate("signature", cohorts, training=training, endpoint="os_or_rfs_or_dmfs")
print(result)
result.to_html("signature/report.html", title="Signature", export="signature")
sk.formula(result.model, cohort=args.folder and args.train[0]).to_csv("signature/formula.csv")
sk.save_model(result.model, "signature/model.skops")
