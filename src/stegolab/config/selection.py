"""The `selection` section."""

from typing import Annotated

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from stegolab.config import fields
from stegolab.config.fields import ComponentName, ConfigModel, Fraction, NonEmptyList, wrap_scalar


class RepeatedSplitConfig(fields.SplitConfig):
    """A split that is drawn `repeats` times."""

    repeats: PositiveInt


class SelectorConfig(ConfigModel):
    """Parameters of `CappedSelector`. It chooses `sparsity` and `graph` from these values on validation data."""

    sparsity: Annotated[NonEmptyList[PositiveFloat], BeforeValidator(wrap_scalar)]
    graph: Annotated[NonEmptyList[NonNegativeFloat], BeforeValidator(wrap_scalar)]
    cap: Fraction
    neighbours: PositiveInt
    rounds: PositiveInt


class SelectionConfig(ConfigModel):
    """The feature-selection study."""

    photos: fields.CoversConfig
    qualities: NonEmptyList[fields.Quality]
    payloads: NonEmptyList[fields.Payload]
    embedders: NonEmptyList[ComponentName]
    features: NonEmptyList[ComponentName]
    fractions: NonEmptyList[Fraction] = Field(alias="shares")
    split: RepeatedSplitConfig
    model: SelectorConfig
    ensemble: fields.EnsembleConfig
