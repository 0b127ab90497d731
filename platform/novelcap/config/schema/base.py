"""What all sections of a job share."""

from typing import Annotated, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
)

Share = Annotated[float, Field(ge=0, le=1)]


Fraction = Annotated[float, Field(ge=0, lt=1)]


Split = Literal["train", "val", "test"]


class Settings(BaseModel):
    """A section. Its defaults belong in its class: those of an instance would be lost once one of its keys is set."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        serialize_by_alias=True,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )
