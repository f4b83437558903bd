"""Levels and terms as salted hashes, by which an exported run knows them without holding them."""

from hashlib import blake2b

import polars as pl

from foldstack.features.spellings import fold_spelling

HASH_BYTES = 12


def hash_texts(texts: pl.Series, salt: bytes) -> pl.Series:
    distinct = texts.drop_nulls().unique()
    hashes = [blake2b(t.encode(), digest_size=HASH_BYTES, salt=salt).hexdigest() for t in distinct]
    return texts.replace_strict(distinct, hashes, default=None, return_dtype=pl.String)


def hash_terms(lists: pl.Series, salt: bytes) -> pl.Series:
    distinct = lists.explode().drop_nulls().unique()
    hashed = pl.element().replace_strict(distinct, hash_texts(distinct, salt), default=None)
    return lists.list.eval(hashed)


def hash_levels(levels: pl.DataFrame, salt: bytes) -> pl.DataFrame:
    """Hash a layout's levels, and add the hash of each plain spelling that only one level has."""
    levels = levels.with_columns(plain=hash_texts(fold_spelling(levels["level"]), salt))
    is_alone = pl.col("plain").is_unique().over("column")
    return levels.with_columns(hash_texts(levels["level"], salt), pl.when(is_alone).then("plain"))


def match_hashes(
    values: pl.Series, levels: pl.DataFrame, salt: bytes, may_respell: bool
) -> pl.Series:
    """Hash the values, giving one that is only spelt like a level the hash of that level."""
    hashed = hash_texts(values, salt)
    is_known = hashed.is_in(levels["level"].implode()).fill_null(True)
    if is_known.all() or not may_respell:
        return hashed
    alone, plain = levels.drop_nulls("plain"), hash_texts(fold_spelling(values), salt)
    respelt = plain.replace_strict(
        alone["plain"], alone["level"], default=None, return_dtype=pl.String
    )
    return hashed.zip_with(is_known, respelt.fill_null(hashed))
