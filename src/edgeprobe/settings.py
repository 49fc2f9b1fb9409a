"""The choices that an analysis depends on."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from edgeprobe.graphs.oracles import ID_KEYS
from edgeprobe.utils.records import Record, changed

PAPER_C = 0.01
_MOST_GROUPS_LEFT_OUT_SINGLY, _GROUPED_FOLDS = 200, 20
_SECONDARY_PERMUTATIONS = 200


class Settings(Record):
    # The name becomes a file's.
    oracle: Annotated[str, Field(pattern=r"^[\w-]+$")] = "origin"
    id_keys: tuple[str, ...] = ID_KEYS
    site: str = "call-end"
    group_by: str = "entity"
    folds: Annotated[int, Field(ge=2)] | Literal["auto", "logo"] = "auto"
    mlp_folds: Annotated[int, Field(ge=2)] = 5
    C: Annotated[float, Field(gt=0, le=1e4)] = PAPER_C
    # With fewer than 19, no p could reach 0.05.
    permutations: Annotated[int, Field(ge=19, le=10_000)] = 500
    resamples: Annotated[int, Field(ge=100, le=100_000)] = 2000
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0

    @field_validator("id_keys", mode="before")
    @classmethod
    def _split(cls, keys: object) -> object:
        return [key.strip() for key in keys.split(",")] if isinstance(keys, str) else keys

    @property
    def secondary_permutations(self) -> int:
        return min(self.permutations, _SECONDARY_PERMUTATIONS)

    def fold_count(self, groups: int) -> int:
        if self.folds == "auto":
            return groups if groups <= _MOST_GROUPS_LEFT_OUT_SINGLY else _GROUPED_FOLDS
        return groups if self.folds == "logo" else min(self.folds, groups)

    def changed(self, **options: Any) -> "Settings":
        return changed(self, options)
