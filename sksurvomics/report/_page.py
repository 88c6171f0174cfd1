"""A page as a list of sections, and its three forms: HTML, text, and files for a manuscript."""

import base64
import html
import io
import os
import shutil
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pandas as pd

from sksurvomics.core.extras import require
from sksurvomics.core.files import EXPORTED
from sksurvomics.core.messages import listing, printable
from sksurvomics.core.output import table_text, write_text
from sksurvomics.plotting import COLUMN, mpl, write_figure
from sksurvomics.report._wording import Finding, endpoint_name, sentences, wrapped

# Browsers set the text. Verdana has the widths of DejaVu Sans, with which it was laid out.
_STYLE = ["default", {"font.sans-serif": ["DejaVu Sans", "Verdana"]}]
_DPI = 200
_PIXELS = 96  # per inch, in CSS


class Text(NamedTuple):
    """Paragraphs, in a style of the page: lead, caution, aside, list, quote or code."""

    lines: Sequence[str]
    style: str = ""
    printed: int = 0  # how many of them a terminal shows


class Table(NamedTuple):
    """Rows of text by their names, each with its cells by column.

    Rows that are named by pairs stand under headings. Further lines of a cell or a name are in
    small print. A table with a ``title`` is folded away under it.
    """

    corner: str
    rows: Mapping[Any, Mapping[str, str]]
    caption: str = ""
    printed: Literal["whole", "first lines", ""] = ""  # what a terminal shows
    marked: Collection[str] = ()  # the rows to shade
    title: str = ""

    @property
    def columns(self) -> list[str]:
        """Every column that some row has."""
        return list(dict.fromkeys(name for cells in self.rows.values() for name in cells))

    def lines(self) -> Iterator[tuple[str, bool, list[str]]]:
        """Yield each row's name, whether it stands under a heading, and its cells."""
        columns, last = self.columns, None
        for key, cells in self.rows.items():
            heading, level = key if isinstance(key, tuple) else (key, "")
            if level and heading != last:
                yield heading, False, [""] * len(columns)
            yield level or heading, bool(level), [cells.get(name, "–") for name in columns]
            last = heading

    def as_frame(self) -> pd.DataFrame:
        """Return what a terminal shows."""
        names, rows = [], []
        for name, is_level, cells in self.lines():
            names.append(("  " if is_level else "") + printable(name.partition("\n")[0]))
            kept = None if self.printed == "whole" else 1
            rows.append([printable(" ".join(cell.split("\n")[:kept])) for cell in cells])
        return pd.DataFrame(rows, names, list(map(printable, self.columns)))


@dataclass
class Figure:
    """A plot that is drawn only when a page is written. ``name`` is that of its file."""

    name: str
    plot: Callable[..., Any]  # takes ax=
    title: str
    caption: str = ""

    @cached_property
    def image(self) -> dict[str, Any]:
        """The SVG and its size: one journal column wide, which a phone shows at about that size."""
        svg = io.BytesIO()
        with mpl("style").context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has other fonts
            figure = mpl("figure").Figure((COLUMN, COLUMN))
            self.plot(ax=figure)
            write_figure(figure, svg, "svg", _DPI)
        width, height = (round(inches * _PIXELS) for inches in figure.get_size_inches())
        return {"svg": svg.getvalue(), "width": width, "height": height}


@dataclass
class Section:
    """Text, tables, figures and further sections. Empty ones are left out.

    With a ``link``, it is a chapter of the page. Otherwise one with a title is folded away, unless
    ``is_open``. ``data`` holds the numbers behind it, by the names of their files.
    """

    title: str
    blocks: Sequence[Any]
    link: str = ""
    side_by_side: bool = False
    is_open: bool = False
    data: Mapping[str, pd.DataFrame] = field(default_factory=dict)

    def shown(self) -> list[Any]:
        """Return the blocks that hold something. Plain text stands for a paragraph."""
        blocks = (Text([block]) if isinstance(block, str) else block for block in self.blocks)
        return [block for block in blocks if _holds_something(block)]

    def walk(self) -> Iterator[Any]:
        """Yield itself and every block within it."""
        yield self
        for block in self.blocks:
            yield from block.walk() if isinstance(block, Section) else [block]


def row(*blocks: Any) -> Section:
    """Return blocks that stand side by side where there is room."""
    return Section("", blocks, side_by_side=True)


@dataclass
class Page:
    """A result as it is shown: the answers first, then the evidence and a figure, then the rest."""

    title: str | None
    endpoint: str
    facts: str
    findings: Sequence[Finding]
    sections: Sequence[Section]
    lead: str = ""
    figure: Figure | None = None

    def write(self, path: str | os.PathLike[str], export: Any = None) -> Path:
        """Write the page and, if a folder is given, each figure as SVG and each table as CSV."""
        if export is not None:
            files = {f"{b.name}.svg": b.image["svg"].decode() for b in self._all(Figure)}
            for name, table in (item for s in self._all(Section) for item in s.data.items()):
                if len(table):
                    files[f"{name}.csv"] = table_text(table, index=any(table.index.names))
            _export(Path(export).expanduser(), files)
        evidence = [Text([f.evidence], "caution" if f.is_caution else "") for f in self.findings]
        top = row(Section("", [Text([self.lead], "lead"), *evidence]), self.figure)
        return write_html("page.html", path, page=self, body=Section("", [top, *self.sections]))

    def as_text(self) -> str:
        """Return the main tables, the notes and the findings, for a terminal."""
        parts = [printable(f"{self.endpoint}: {self.facts}")]
        width = max(shutil.get_terminal_size().columns, 120)
        parts += [table.to_string(line_width=width) for table in self._printed_tables()]
        for text in self._all(Text):
            lines = list(text.lines[: text.printed])
            if 0 < len(lines) < len(text.lines):
                lines.append(f"The report has {len(text.lines) - len(lines)} more.")
            parts.append("\n".join(wrapped(f"- {line}", "  ") for line in lines))
        parts += [wrapped(sentences(f.answer, f.evidence)) for f in self.findings]
        return "\n\n".join(filter(None, parts))

    def as_notebook(self) -> str:
        """Return the findings and the main tables, as a piece of HTML."""
        with pd.option_context("display.max_colwidth", None):
            parts = [table.to_html(border=0) for table in self._printed_tables()]
        text = [f"{self.endpoint}: {self.facts}"]
        text += [sentences(finding.answer, finding.evidence) for finding in self.findings]
        parts[:0] = [f"<p>{html.escape(paragraph)}</p>" for paragraph in text]
        # The classes stop Jupyter's MathJax from typesetting a name with dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def _all(self, kind: type) -> list[Any]:
        blocks = Section("", [self.figure, *self.sections]).walk()
        return [block for block in blocks if isinstance(block, kind)]

    def _printed_tables(self) -> list[pd.DataFrame]:
        return [table.as_frame() for table in self._all(Table) if table.printed and table.rows]


def write_html(template: str, path: str | os.PathLike[str], **values: Any) -> Path:
    """Fill in one of the templates, in which every value is escaped and printable."""
    jinja2 = require("jinja2", "plot")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["endpoint_name"] = endpoint_name
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    write_text(path, environment.get_template(template).render(**values))
    return Path(path).expanduser()


def _holds_something(block: Any) -> bool:
    if isinstance(block, Section):
        return bool(block.shown())
    if isinstance(block, Table):
        return bool(block.rows)
    return any(block.lines) if isinstance(block, Text) else isinstance(block, Figure)


def _export(folder: Path, files: dict[str, str]) -> None:
    """Write files in place of an earlier export, and of nothing else."""
    record = folder / EXPORTED
    earlier = set(record.read_text(encoding="utf-8").splitlines()) if record.is_file() else set()
    if foreign := [name for name in files if name not in earlier and (folder / name).exists()]:
        raise FileExistsError(
            f"{folder} holds {listing(foreign)}, which no report wrote. Choose another folder."
        )
    write_text(record, "\n".join(sorted({*earlier, *files})))  # in case this is interrupted
    for name, text in files.items():
        write_text(folder / name, text)
    for path in folder.iterdir():
        if path.name in earlier and path.name not in files:
            path.unlink()
    write_text(record, "\n".join(sorted(files)))
