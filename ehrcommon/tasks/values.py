"""The kinds of value that a task's fields take."""

from datetime import date
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, Tag

Item = TypeVar("Item")
VisitUnit = Literal["stay", "window"]
ExtraToken = Literal["procedures", "labs"]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, serialize_by_alias=True, allow_inf_nan=False)


class Mistake(ValueError):
    """A check that compares fields says through `place` which one to mend."""

    def __init__(self, message: str, *place: str | int) -> None:
        super().__init__(message)
        self.place = place


def like(example: str, default: Any = None, *, description: str, **limits: Any) -> Any:
    """A field, with its line in the manual and a value to show when a user gets it wrong."""
    return Field(default, examples=[example], description=description, **limits)


def as_list(values: Item | list[Item] | None) -> list[Item]:
    return [] if values is None else values if isinstance(values, list) else [values]


def _iso_date(value: Any) -> Any:
    # pydantic alone would read 20100101 as seconds since 1970.
    try:
        return date.fromisoformat(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError(f"{value!r} is not a date of the form 2010-03-25") from None


def _kinds(kinds: Any) -> Any:
    """Also `procedures,labs` or `none`, as a command line gives them."""
    if not isinstance(kinds, str):
        return kinds
    words = kinds.lower().replace(",", " ").split()
    return [] if words == ["none"] else words


def _ascending(values: list[Any]) -> list[Any]:
    return sorted(set(values))


Listed = Annotated[list[Item], BeforeValidator(as_list)]
OneOrSeveral = Annotated[
    Annotated[Item, Tag("one")]
    | Annotated[list[Item], Field(min_length=1, max_length=1000), AfterValidator(_ascending), Tag("several")],
    Discriminator(lambda values: "several" if isinstance(values, list) else "one"),
]
ExtraTokens = Annotated[list[ExtraToken], BeforeValidator(_kinds), AfterValidator(_ascending)]
Day = Annotated[date, BeforeValidator(_iso_date)]
Count = Annotated[int, Field(ge=1, le=1_000_000)]
Days = Annotated[int, Field(ge=0, le=36_500)]
Months = Annotated[int, Field(ge=1, le=1200)]
Age = Annotated[int, Field(ge=0, le=130)]
Name = Annotated[str, Field(min_length=1, max_length=100)]
