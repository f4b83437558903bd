"""Column names: cleaning them, and matching them between files."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import lru_cache

from foldstack.errors import UserError, format_names

MAX_COLUMNS = 50_000
UNNAMED = "Unnamed: 0"
# These end the names of a column's companions, which hold its words and its local times.
WORD, LOCAL = " (word)", " (local)"


def strip_companion(name: str) -> str:
    """Return the name of the column that a companion belongs to, and any other name as it is."""
    return name.removesuffix(WORD).removesuffix(LOCAL)


def clean_name(name: str) -> str:
    """Strip a name of a byte-order mark, outer spaces and line breaks."""
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").split())


@lru_cache(2**16)
def normalise_name(name: str) -> str:
    """Fold a name for matching, so that `Loan Amount` is `loan_amount` and `loanAmount`."""
    plain = clean_name(unicodedata.normalize("NFKC", name)).casefold()
    # A gap between digits stays, or v_1_1 would be v_11.
    return re.sub(r"(?<!\d)_|_(?!\d)", "", re.sub("[ _]+", "_", plain))


def _fold_hyphens(name: str) -> str:
    """Fold a name so that a test file's `id-01` is the training file's `id_01`."""
    return normalise_name(re.sub(r"(?<=\w)-(?=\w)", "_", name))


def check_width(width: int, file: str) -> None:
    if width > MAX_COLUMNS:
        raise UserError(
            f"{file} has {width:,} columns; the limit is {MAX_COLUMNS:,}. Save fewer columns."
        )


def match_column_names(
    header: Sequence[str], file: str, required: Collection[str], known: Collection[str] = ()
) -> list[str]:
    """Return the header's names, spelt as in `required` (which must all be there) or `known`."""
    check_width(len(header), file)
    names = [clean_name(name) or f"Unnamed: {place}" for place, name in enumerate(header)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(
            f"{file} has more than one column named {format_names(repeated)}. Rename or remove the "
            "repeats, or set competition.read.header_row if the names are on another row."
        )
    if patterns := [n for n in names if n == "*" or (n.startswith("^") and n.endswith("$"))]:
        raise UserError(
            f"{file} has a column named {patterns[0]}, which polars takes for a pattern. Rename it."
        )
    # Exact matches are set aside first, so that `a b` and `a_b` can live in one file.
    wanted = dict.fromkeys([*required, *known])
    present = set(names)
    free = defaultdict(list)
    for place, name in enumerate(names):
        if name not in wanted:
            free[_fold_hyphens(name)].append(place)
    spelt = {normalise_name(name) for name in required}
    for name in wanted:
        if name in present or (name not in required and normalise_name(name) in spelt):
            continue
        places = free.pop(_fold_hyphens(name), [])
        if not places and name in required:
            alike = (
                i for i, other in enumerate(names) if normalise_name(other) == normalise_name(name)
            )
            places = [place for place in alike if names[place] not in required]
            if not places:
                raise UserError(
                    f"{file} has no column {name} (found: {format_names(names)}). "
                    "Correct the name in the file or in the competition's settings."
                )
        if len(places) > 1:
            raise UserError(
                f"{file} has several columns that could be {name}: "
                f"{format_names(names[place] for place in places)}. Rename one of them."
            )
        if places:
            names[places[0]] = name
    return names
