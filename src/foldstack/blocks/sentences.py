"""Sentence embeddings from a pretrained model, which need the extra `text`."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from foldstack.errors import UserError
from foldstack.system.checksums import checksum_bytes, checksum_file


def embeddings(rows: pl.DataFrame, column: str, model: str, version: str) -> pl.DataFrame:
    """Give each text's vector, and nulls for a missing text.

    `model` is a name on Hugging Face with a commit as its `version`, or else a folder's absolute
    path with the checksum of its files.
    """
    encoder, texts = _load_encoder(model, version), rows[column].cast(pl.String)
    distinct = texts.drop_nulls().unique()
    vectors = _encode(encoder, distinct.to_list())
    names = [f"{column}_embedding_{index}" for index in range(vectors.shape[1])]
    positions = texts.cast(pl.Enum(distinct)).to_physical()
    return pl.from_numpy(vectors, names, orient="row").select(pl.all().gather(positions))


def find_version(model: str) -> str:
    """Return the checksum of a folder's files, or the latest commit of a model on Hugging Face."""
    if Path(model).is_absolute():
        sums = [(f.relative_to(model).as_posix(), checksum_file(f)) for f in list_files(model)]
        return checksum_bytes(repr(sums).encode())
    with _explain_errors(model):
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(model, "config.json")).parent.name


def list_files(folder: str) -> list[Path]:
    """List a model's files, without those that git or a download keeps in hidden folders."""
    if not Path(folder).is_dir():
        raise UserError(
            f"The text_model {folder} is not a folder. Put the model there, or train with "
            "text_model set to another folder or to a name on Hugging Face."
        )
    files = (file for file in Path(folder).rglob("*") if file.is_file())
    return sorted(f for f in files if not any(p[0] == "." for p in f.relative_to(folder).parts))


@lru_cache(maxsize=1)
def _load_encoder(model: str, version: str) -> Any:
    is_folder = Path(model).is_absolute()
    if is_folder and find_version(model) != version:
        raise UserError(
            f"The files of the text_model {model} have changed since the run was trained. "
            "Restore them, or train again."
        )
    with _explain_errors(model):
        from huggingface_hub import try_to_load_from_cache
        from sentence_transformers import SentenceTransformer
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()
        load = partial(SentenceTransformer, model, device="cpu")
        if is_folder:
            return load()
        # With no network, the hub is retried for minutes. Without modules.json, though, cached
        # weights would load with another pooling.
        if try_to_load_from_cache(model, "modules.json", revision=version):
            with suppress(OSError, ValueError, TypeError):
                return load(revision=version, local_files_only=True)
        return load(revision=version)


def _encode(encoder: Any, texts: list[str]) -> np.ndarray:
    """Encode each text alone on one thread, since batches and threads change the last digits."""
    import torch

    encode = partial(encoder.encode, show_progress_bar=False)
    # The first call sets the tokeniser's options, which is not safe among threads.
    width, threads = len(encode("")), torch.get_num_threads()
    pool = ThreadPoolExecutor(pl.thread_pool_size(), initializer=partial(torch.set_num_threads, 1))
    try:
        return np.fromiter(pool.map(encode, texts), (np.float32, width), len(texts))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


@contextmanager
def _explain_errors(model: str) -> Iterator[None]:
    if find_spec("sentence_transformers") is None:
        raise UserError("text_model needs an extra. Run: pip install sentence-transformers")
    from huggingface_hub.utils.logging import get_verbosity, set_verbosity

    verbosity = get_verbosity()
    set_verbosity(logging.ERROR)  # It would warn twice for each of its retries.
    try:
        yield
    except Exception as error:  # The hub, its HTTP client and the loaders each have their own.
        reason = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        remedy = (
            "The folder must hold a model that sentence-transformers or transformers saved."
            if Path(model).is_absolute()
            else "Check the name and your connection to Hugging Face, or set text_model to a "
            "folder that holds the model."
        )
        raise UserError(f"The text_model {model} cannot be loaded: {reason}. {remedy}") from error
    finally:
        set_verbosity(verbosity)
