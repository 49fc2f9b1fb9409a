"""The choices that an analysis depends on."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, field_validator

from edgeprobe.errors import EdgeprobeError
from edgeprobe.graphs.oracles import ID_KEYS
from edgeprobe.utils.layers import pooled_layers
from edgeprobe.utils.records import Record, changed

PAPER_C = 0.01
_MOST_GROUPS_LEFT_OUT_SINGLY, _GROUPED_FOLDS = 200, 20
_SECONDARY_PERMUTATIONS = 200


class Settings(Record):
    # The name becomes a file's.
    oracle: Annotated[str, Field(pattern=r"^[\w-]+$")] = "origin"
    id_keys: tuple[str, ...] = ID_KEYS
    site: str = "call-end"
    # The layers that the probe pools. It is written only if set, as it is part of a run's identity.
    layers: tuple[NonNegativeInt, ...] | None = Field(
        default=None, min_length=1, exclude_if=lambda value: value is None
    )
    group_by: str = "entity"
    folds: Annotated[int, Field(ge=2)] | Literal["auto", "logo"] = "auto"
    mlp_folds: Annotated[int, Field(ge=2)] = 5
    C: Annotated[float, Field(gt=0, le=1e4)] = PAPER_C
    # With fewer than 19, no p could reach 0.05.
    permutations: Annotated[int, Field(ge=19, le=10_000)] = 500
    resamples: Annotated[int, Field(ge=100, le=100_000)] = 2000
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0

    @field_validator("id_keys", "layers", mode="before")
    @classmethod
    def _split(cls, keys: object) -> object:
        return [key.strip() for key in keys.split(",")] if isinstance(keys, str) else keys

    @property
    def secondary_permutations(self) -> int:
        return min(self.permutations, _SECONDARY_PERMUTATIONS)

    def pooled_layers(self, blocks: int) -> list[int]:
        """Return the chosen layers, or those at the paper's depths in so many blocks."""
        if self.layers and max(self.layers) > blocks:
            raise EdgeprobeError(
                f"There is no layer {max(self.layers)}: this model's go from 0 to {blocks}. "
                "Change --layers."
            )
        return sorted(set(self.layers)) if self.layers else pooled_layers(blocks)

    def fold_count(self, groups: int) -> int:
        if self.folds == "auto":
            return groups if groups <= _MOST_GROUPS_LEFT_OUT_SINGLY else _GROUPED_FOLDS
        return groups if self.folds == "logo" else min(self.folds, groups)

    def changed(self, **options: Any) -> "Settings":
        return changed(self, options)
