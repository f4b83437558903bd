"""Reading the words in the name of a column or a file."""

import re


def split_words(name: str) -> str:
    """Return the name in lower case, with an underscore at each change to a capital."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
