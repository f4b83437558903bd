"""The schema of a table: the type of each column, and how its values were spelt."""

from typing import Any

# Column name -> its "type", and whatever else says how it was spelt. Plain JSON.
Schema = dict[str, dict[str, Any]]
