"""Downloads into the user's cache."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

from sksurvomics.core.extras import require
from sksurvomics.io.options import PathLike

_TIMEOUT = 60  # seconds of silence from the server
_RETRIES = 2


class Remote(NamedTuple):
    """A published file, and its SHA-256 if one is known."""

    name: str
    url: str
    sha256: str | None


def download(remote: Remote, data_home: PathLike | None, progress: bool) -> Path:
    """Return the cached copy of a file, downloading it unless it is there and intact."""
    pooch, requests = require("pooch", "io"), require("requests", "io")
    home = data_home or os.environ.get("SKSURVOMICS_DATA") or pooch.os_cache("sksurvomics")
    folder = Path(home).expanduser()
    mirror = os.environ.get("SKSURVOMICS_MIRROR")
    url = f"{mirror.rstrip('/')}/{remote.name}" if mirror else remote.url
    bar = progress and sys.stderr.isatty()
    logger = pooch.get_logger()
    was_disabled, logger.disabled = logger.disabled, logger.disabled or not progress
    try:
        folder.mkdir(parents=True, exist_ok=True)
        cache = pooch.create(
            folder,
            base_url="",
            registry={remote.name: remote.sha256 and f"sha256:{remote.sha256}"},
            urls={remote.name: url},
            retry_if_failed=_RETRIES,
        )
        downloader = pooch.HTTPDownloader(progressbar=bar, timeout=_TIMEOUT, chunk_size=2**16)
        return Path(cache.fetch(remote.name, downloader=downloader))
    except requests.RequestException as error:
        raise ConnectionError(
            f"The download of {url} failed ({type(error).__name__}), and nothing was kept. Try "
            f"again, or download it elsewhere and save it as {folder / remote.name}."
        ) from error
    except ValueError as error:
        raise ValueError(
            f"The download of {url} has the wrong checksum, and was not kept. Try again; if it "
            "persists, a proxy may be altering the file."
        ) from error
    finally:
        logger.disabled = was_disabled
