"""The `scorecard.*` keys. docs/scorecards.md explains each."""

from typing import Literal

from pydantic import Field

from foldstack.competition import Spec

Method = Literal["monotone", "tree", "chi_merge", "equal_frequency", "equal_width"]


class Options(Spec):
    method: Method = "monotone"
    min_share: float = Field(default=0.05, ge=0, le=0.5)
    min_iv: float = Field(default=0.02, ge=0)
