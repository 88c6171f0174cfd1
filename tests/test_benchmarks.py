"""The manual's tables and the benchmarks that write them stay in step."""

import re
import runpy
from pathlib import Path

ROOT = Path(__file__).parents[1]
RUN = runpy.run_path(str(ROOT / "benchmarks" / "run.py"))


def test_every_benchmark_has_a_table_in_the_manual_and_every_table_a_benchmark():
    manual = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/**/*.md"))
    marked = re.findall(r"<!-- benchmark (\w+) \d+ -->\n\n\|", manual)
    assert set(marked) == set(RUN["BENCHMARKS"]) and len(marked) == manual.count("<!-- benchmark ")


def test_only_the_marked_tables_of_finished_benchmarks_are_replaced(tmp_path):
    (tmp_path / "a.md").write_text("First\n\n| 1 |\n|---|\n\nSecond\n\n| 2 |\n|---|\n| \\1 |\n")
    page = "<!-- benchmark a 2 -->\n\n{}\nText\n\n| own |\n\n<!-- benchmark b 1 -->\n\n| old |\n"
    expected = page.format("| 2 |\n|---|\n| \\1 |\n")
    assert RUN["with_tables"](page.format("| old |\n|---|\n"), tmp_path) == expected
