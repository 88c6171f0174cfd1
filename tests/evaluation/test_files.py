"""Files that are replaced, and compiled code that is cached."""

import importlib.util
import os

import numba
import pytest

from sksurvomics.core.output import atomic_path, write_text


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o400, 0o664])
def test_a_replaced_file_keeps_its_permissions_and_its_draft_is_private(tmp_path, mode):
    write_text(path := tmp_path / "table.csv", "old")
    path.chmod(mode)
    os.utime(path, (0, 0))
    with atomic_path(path) as draft:
        draft.write_text("new")
        assert draft.stat().st_mode & 0o777 == 0o600
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", mode)
    assert path.stat().st_mtime > 0


def test_a_damaged_or_unwritable_cache_only_costs_time(tmp_path, monkeypatch):
    source = tmp_path / "doubling.py"
    source.write_text(
        "from sksurvomics.core.kernels import kernel\n@kernel\ndef double(x): return 2 * x\n"
    )
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.syspath_prepend(tmp_path)

    def comes_from_the_cache():
        double = importlib.reload(importlib.import_module("doubling")).double
        assert double(2) == 4
        return bool(double._compiled.stats.cache_hits)

    assert [comes_from_the_cache(), comes_from_the_cache()] == [False, True]
    for pattern in "*.nbi", "*.nbc":
        (file,) = tmp_path.rglob(pattern)
        file.write_bytes(file.read_bytes()[:20])
        assert [comes_from_the_cache(), comes_from_the_cache()] == [False, True]
    file.unlink()
    file.mkdir()  # nothing can be written in its place
    assert not comes_from_the_cache()
