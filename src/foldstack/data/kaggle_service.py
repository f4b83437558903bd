"""Downloading, submitting and fetching scores through Kaggle's official client."""

import math
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from foldstack.errors import UserError
from foldstack.system.staging import stage_folder

NO_CREDENTIALS = (
    "Kaggle's client found no credentials that work. Set KAGGLE_API_TOKEN to a token from your "
    "account's settings, or run: kaggle auth login"
)
UNAUTHORISED = 401


@dataclass(frozen=True)
class Verdict:
    """A submission's public score, which some competitions hide, or why it was not scored."""

    score: float | None = None
    error: str | None = None


def download(slug: str | None, folder: Path) -> None:
    """Download the files, which appear in `folder` only once all have arrived."""
    with stage_folder(folder.resolve().parent) as staged:
        with _open_client(slug) as api:
            api.competition_download_files(slug, path=str(staged), quiet=False)
        # Only the newest clients can unpack it themselves.
        for archive in list(staged.glob("*.zip")):
            try:
                shutil.unpack_archive(archive, staged)
            except (BadZipFile, shutil.ReadError):
                raise UserError(f"{archive.name} arrived damaged. Download it again.") from None
            archive.unlink()
        folder.mkdir(exist_ok=True)
        for file in staged.iterdir():
            shutil.move(file, folder / file.name)


def submit(slug: str | None, file: Path, message: str) -> tuple[int, str]:
    """Return the submission's number, and Kaggle's answer."""
    with _open_client(slug) as api:
        response = api.competition_submit(str(file), message, slug)
    # A failed upload is returned, not raised: it has a message but no reference number.
    if not getattr(response, "ref", None):
        raise UserError(
            f"Kaggle did not confirm the submission: {response.message} Try again, unless "
            f"https://www.kaggle.com/c/{slug}/submissions lists it."
        )
    return int(response.ref), str(response.message)


def fetch_verdict(slug: str | None, number: int, waits: Sequence[float] = ()) -> Verdict | None:
    """Ask at once, and again after each wait. Return None if the submission is still pending."""
    with _open_client(slug) as api:
        for seconds in (0, *waits):
            time.sleep(seconds)
            submission = _find_submission(api, slug, number)
            if submission and submission.status.name == "ERROR":
                return Verdict(error=submission.error_description or "it gave no reason.")
            if submission and submission.status.name == "COMPLETE":
                score = float(submission.public_score or "nan")
                return Verdict(score if math.isfinite(score) else None)
    return None


def _find_submission(api: Any, slug: str | None, number: int) -> Any:
    """Look through the pages of the team's submissions, until one brings no new one."""
    seen: dict[int, Any] = {}
    for page in count(1):
        known = len(seen)
        seen |= {s.ref: s for s in api.competition_submissions(slug, page_number=page) or () if s}
        if number in seen or len(seen) == known:
            break
    return seen.get(number)


@contextmanager
def _open_client(slug: str | None) -> Iterator[Any]:
    if not slug:
        raise UserError("Set competition.kaggle to the name in the competition's Kaggle address.")
    try:
        yield _authenticate()
    except (OSError, ValueError) as error:
        raise _explain_failure(error, slug) from None


def _authenticate() -> Any:
    try:
        # Importing it may already contact the service, so only the steps that need it do.
        from kaggle.api.kaggle_api_extended import KaggleApi

        api = KaggleApi()
        api.authenticate()
    except ImportError:
        raise UserError("Kaggle's client is not installed. Run: pip install kaggle") from None
    except (SystemExit, NameError):  # It calls the builtin exit, which IPython takes away.
        raise UserError(NO_CREDENTIALS) from None
    return api


def _explain_failure(error: Exception, slug: str) -> UserError:
    """Give Kaggle's own reason, which the client leaves in the body of the response."""
    response: Any = getattr(error, "response", None)
    if getattr(response, "status_code", None) == UNAUTHORISED:
        return UserError(NO_CREDENTIALS)
    rules = f"https://www.kaggle.com/c/{slug}/rules"
    with suppress(AttributeError, ValueError, KeyError, TypeError):
        return UserError(f"Kaggle refused: {response.json()['error']['message']} See {rules}")
    return UserError(
        f"The request to Kaggle failed: {error}. Check the connection, and that you have "
        f"accepted the rules at {rules}"
    )
