"""Downloading and submitting through Kaggle's official client."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from foldstack.errors import UserError
from foldstack.system.staging import stage_folder


def download(slug: str | None, folder: Path) -> None:
    """Download the files, which appear in `folder` only once all have arrived."""
    with _open_client(slug) as api, stage_folder(folder.resolve().parent) as staged:
        api.competition_download_files(slug, path=str(staged), quiet=False)
        # Only the newest clients can unpack it themselves.
        for archive in list(staged.glob("*.zip")):
            shutil.unpack_archive(archive, staged)
            archive.unlink()
        folder.mkdir(exist_ok=True)
        for file in staged.iterdir():
            file.rename(folder / file.name)


def submit(slug: str | None, file: Path, message: str) -> str:
    with _open_client(slug) as api:
        response = api.competition_submit(str(file), message, slug)
    # A failed upload is returned, not raised: it has a message but no reference number.
    if not getattr(response, "ref", None):
        raise UserError(
            f"Kaggle did not confirm the submission: {response.message} Try again, unless "
            f"https://www.kaggle.com/c/{slug}/submissions lists it."
        )
    return str(response.message)


@contextmanager
def _open_client(slug: str | None) -> Iterator[Any]:
    if not slug:
        raise UserError("Set competition.kaggle to the name in the competition's Kaggle address.")
    try:
        # Importing it may already contact the service, so only these two steps do.
        from kaggle.api.kaggle_api_extended import KaggleApi
    except ImportError:
        raise UserError("Kaggle's client is not installed. Run: pip install kaggle") from None
    try:
        api = KaggleApi()
        api.authenticate()
        yield api
    except SystemExit:
        raise UserError("Kaggle's client found no credentials. Run: kaggle auth login") from None
    except (OSError, ValueError, BadZipFile) as error:
        raise UserError(
            f"The request to Kaggle failed: {error}. Check the connection, and that you have "
            f"accepted the rules at https://www.kaggle.com/c/{slug}/rules"
        ) from None
