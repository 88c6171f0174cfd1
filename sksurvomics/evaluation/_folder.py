"""Run folders: what is stored where, and when a stored result may be reused.

::

    run.json                    the format version
    model_scores.json           model -> endpoint -> mean, interval and number of folds
    <endpoint>/design.json      outcomes, folds, settings, versions, seed and fingerprints
    <endpoint>/.lock            held by the call that is writing
    <endpoint>/*.csv            the tables of every model in the folder
    <endpoint>/<model>/model.json
    <endpoint>/<model>/<endpoint>_shuffle<s>_fold<f>.json
"""

import filecmp
import json
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout

from sksurvomics.core.messages import listing
from sksurvomics.core.output import safe_name, write_json, write_table
from sksurvomics.evaluation._fingerprint import digest, first_difference
from sksurvomics.evaluation._migrations import FORMAT_VERSION, migrate
from sksurvomics.evaluation._record import Json

REPORT = "report.html"
_OLD_REPORT = "report-out-of-date.html"
_FIRST_TABLES = ("summary", "pairwise", "scores", "predictions")
_SCORES = "model_scores.json"


class StaleResultsError(ValueError):
    """A run folder holds results of other data, folds, parameters or code."""


class RunFolder:
    """One endpoint's part of a run folder."""

    def __init__(self, root: str | os.PathLike[str], endpoint: str):
        self.root, self.endpoint = Path(root).expanduser(), endpoint
        self.path = self.root / safe_name(endpoint)
        if self.root.exists() and not self.root.is_dir():
            raise ValueError(f"{self.root} is a file. Name a folder for the run.")
        if (self.root / "run.json").exists():
            read_stored(self.root / "run.json")
        design = self.path / "design.json"
        _refuse_foreign(self.root / "run.json", [self.root / _SCORES, design])
        _refuse_foreign(design, [self.path / f"{table}.csv" for table in _FIRST_TABLES])

    @classmethod
    def existing(cls, root: str | os.PathLike[str], endpoint: str | None) -> "RunFolder":
        """Open a stored run; ``endpoint`` may be None if the folder has only one."""
        root = Path(root).expanduser()
        if not (root / "run.json").is_file():
            raise FileNotFoundError(f"{root} has no run.json. Give the folder passed as output=.")
        read_stored(root / "run.json")
        endpoints = [_read(path)["endpoint"] for path in sorted(root.glob("*/design.json"))]
        if endpoint is None and len(endpoints) == 1:
            endpoint = endpoints[0]
        if endpoint is None or endpoint not in endpoints:
            raise ValueError(f"Choose an endpoint from those in {root}: {listing(endpoints, 20)}.")
        return cls(root, endpoint)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keep other runs out of this endpoint. The lock ends with its process, however it ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.path.resolve() / ".lock", is_singleton=True).acquire(timeout=0)
        except Timeout:
            raise ValueError(
                f"Another comparison is writing to {self.path}. Wait for it to finish, or choose "
                "another output folder."
            ) from None
        with held:
            yield

    def stored_design(self) -> Json | None:
        """Return the stored design, if there is one."""
        path = self.path / "design.json"
        return migrate("design", _read(path)) if path.exists() else None

    def check(self, run: Json, models: Json) -> list[Json]:
        """Refuse a folder whose results no longer hold, and return the models' finished folds."""
        stored = self.stored_design()
        if stored and any(self.path.glob("*/*_fold*.json")):
            self._check_design(stored, run)
        finished = []
        for name, params in models.items():
            records = [r for r in self._records(run, name) if r["error"] is None]
            if stale := [r for r in records if r["fingerprint"] != _fingerprint(run, params)]:
                cause = "other data, folds or code"
                if digest(stale[0]["params"]) != digest(params):
                    cause = f"other parameters: {first_difference(stale[0]['params'], params)}"
                raise StaleResultsError(
                    f"{self.root} holds results of model {name!r} with {cause}. Rename the model, "
                    f"choose another output folder, or delete {self.path / safe_name(name)}."
                )
            finished += records
        return finished

    def start(self, run: Json, models: Json) -> None:
        """Store the design, and register the models."""
        known, self._run, self._models = self.models(), run, models
        write_json(self.root / "run.json", {"format_version": FORMAT_VERSION})
        write_json(self.path / "design.json", {**run, "format_version": FORMAT_VERSION})
        positions = list({**known, **models})
        for name, params in models.items():
            entry = {"name": name, "position": positions.index(name), "params": params}
            write_json(self.path / safe_name(name) / "model.json", entry, indent=1)

    def write(self, record: Json) -> None:
        """Store one fold of a model passed to ``start``."""
        params = self._models[record["model"]]
        head = {
            "format_version": FORMAT_VERSION,
            "endpoint": self.endpoint,
            "fingerprint": _fingerprint(self._run, params),
            "versions": self._run["versions"],
            "random_state": self._run["design"]["random_state"],
            "params": params,
        }
        write_json(self._fold_path(record["model"], record), {**record, **head})

    def models(self) -> Json:
        """Return the parameters of every model in the folder, in the order they were added."""
        entries = [_read(path) for path in sorted(self.path.glob("*/model.json"))]
        return {e["name"]: e["params"] for e in sorted(entries, key=lambda e: e["position"])}

    def load(self) -> tuple[Json, Json, list[Json]]:
        """Return the design, the models, and their folds so far."""
        run, models, records = self.stored_design() or {}, self.models(), []
        for name, params in models.items():
            for record in self._records(run, name):
                if record["fingerprint"] == _fingerprint(run, params):
                    records.append(record)
                elif record["error"] is None:
                    raise StaleResultsError(
                        f"{self._fold_path(name, record)} belongs to another run. Delete it, and "
                        "call compare again to refit that fold."
                    )
        migrate("run", run, fits=records, models=models)
        return run, models, records

    def write_tables(self, tables: dict[str, pd.DataFrame]) -> None:
        """Write this endpoint's tables, and gather every endpoint's mean scores."""
        summary = self.path / "summary.csv"
        before = summary.read_bytes() if summary.exists() else None
        for name, table in tables.items():
            write_table(table, self.path / f"{name}.csv", index=table.index.name is not None)
        if before not in (None, summary.read_bytes()):
            self._set_reports_aside()
        own = {name: {self.endpoint: _score(row)} for name, row in tables["summary"].iterrows()}
        write_json(self.path / _SCORES, own, indent=1)
        with FileLock(self.root / ".lock"):  # another endpoint may be finishing too
            gathered: Json = {}
            for path in sorted(self.root.glob(f"*/{_SCORES}")):
                if path.with_name("design.json").exists():
                    for name, scores in _read(path).items():
                        gathered.setdefault(name, {}).update(scores)
            write_json(self.root / _SCORES, gathered, indent=1)

    def _set_reports_aside(self) -> None:
        """Rename this endpoint's pages, so that none is read beside tables that it contradicts."""
        own, first = self.path / REPORT, self.root / REPORT
        is_alone = len(list(self.root.glob("*/design.json"))) == 1
        if first.is_file() and (is_alone or (own.is_file() and filecmp.cmp(own, first, False))):
            first.replace(first.with_name(_OLD_REPORT))
        if own.is_file():
            own.replace(own.with_name(_OLD_REPORT))

    def _fold_path(self, model: str, fold: Json) -> Path:
        name = f"{self.path.name}_shuffle{fold['repeat']}_fold{fold['fold']}.json"
        return self.path / safe_name(model) / name

    def _records(self, run: Json, model: str) -> list[Json]:
        records = []
        for path in filter(Path.exists, (self._fold_path(model, fold) for fold in run["folds"])):
            try:
                record = _read(path)
                if "fingerprint" not in record or path != self._fold_path(model, record):
                    raise ValueError(f"{path} is not the result of its fold.")
                records.append({**migrate("fold", record), "model": model})
            except ValueError as error:
                warnings.warn(f"{error} That fold counts as not yet fitted.", stacklevel=2)
        return records

    def _check_design(self, stored: Json, run: Json) -> None:
        old, new = stored["fingerprints"], run["fingerprints"]
        changed = [what for what in new if old.get(what, new[what]) != new[what]]
        old, new = stored["versions"], run["versions"]
        moved = {p: f"{p} {old[p]} to {new[p]}" for p in new if old.get(p, new[p]) != new[p]}
        changed += [moved[name] for name in moved if name in self._fitting_packages(stored)]
        if changed:
            raise StaleResultsError(
                f"{self.root} holds results for endpoint {self.endpoint!r}, but these have changed "
                f"since: {', '.join(changed)}. Choose another output folder or endpoint label, or "
                f"delete {self.path}. Comparison.load still opens the stored results."
            )
        if moved:
            warnings.warn(
                f"Packages changed since {self.root} was last run: {', '.join(moved.values())}. "
                "Stored folds are kept, and each records the versions that made it.",
                stacklevel=4,
            )

    def _fitting_packages(self, run: Json) -> list[str]:
        """Return the libraries whose own methods fitted stored folds, and did not just compute."""
        folds = (record for name in self.models() for record in self._records(run, name))
        neural = any("history" in record for record in folds)
        return ["scikit-learn", "scikit-survival", *(["torch", "skorch"] if neural else [])]


def _refuse_foreign(marker: Path, files: list[Path]) -> None:
    if not marker.exists() and (found := [path for path in files if path.exists()]):
        raise ValueError(
            f"{found[0]} is not part of a run, as {marker.name} is missing, and would be "
            "overwritten. Choose another output folder."
        )


def _fingerprint(run: Json, params: Json) -> str:
    return digest([run["fingerprints"], params])


def _score(row: pd.Series) -> Json:
    bounds = (row.ci_lower, row.ci_upper) if row.n_folds > 1 else (None, None)
    score = {"mean": row.c_index, "CI lower": bounds[0], "CI upper": bounds[1], "N": row.n_folds}
    return score if row.status == "ok" else {**score, "status": row.status, "error": row.error}


def _read(path: Path) -> Json:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is damaged ({error}).") from None
    if not isinstance(content, dict):
        raise ValueError(f"{path} was not written by sksurvomics.")
    return content


def read_stored(path: Path) -> Json:
    """Return a file that states its format, which must be one that this release reads."""
    content = _read(path)
    version = content.get("format_version")
    if not isinstance(version, int):
        raise ValueError(f"{path} was not written by sksurvomics. Choose another folder.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}. Upgrade "
            "sksurvomics."
        )
    return content
