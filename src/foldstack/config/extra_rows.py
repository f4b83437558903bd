"""The keys about rows that are trained on but never validated. docs/extra_rows.md explains them."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveFloat

from foldstack.config.spec import Names, Spec

# YAML reads yes and no as truth values, and 1 as a number.
Text = Annotated[str, BeforeValidator(str)]


class ExtraOptions(Spec):
    """How the `extra_train` files are used, and how their spellings map to the training file's."""

    use: Literal["rows", "priors", "both"] = "rows"
    weight: PositiveFloat = 1
    columns: dict[Text, Text] = {}
    values: dict[Text, dict[Text, Text]] = {}
    drop: Names = ()
    keep_copies: bool = False


class PseudoOptions(Spec):
    """With a `confidence`, only test rows whose likeliest class reaches it are labelled."""

    weight: PositiveFloat = 1
    confidence: float | None = Field(default=None, gt=0, le=1)
