"""When and in which slices a contract runs."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator

from .base import AnyCase, Model, Text
from .faults import FieldError
from .watermark import parse_duration


def parse_moment(text: str) -> datetime:
    """An ISO date or time in UTC. One without an offset is taken as UTC."""
    try:
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not an ISO date or time, such as 2026-01-31 or 2026-01-31T06:00:00Z") from None


def _moment(text: str) -> str:
    parse_moment(text)
    return text


def _step(text: str) -> str:
    if not parse_duration(text):
        raise ValueError("should be longer than zero")
    return text


Moment = Annotated[Text, AfterValidator(_moment)]
Step = Annotated[Text, AfterValidator(_step)]


class _Bounds(Model):
    start: Moment | None = None
    end: Moment | None = None

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.start and self.end and parse_moment(self.start) >= parse_moment(self.end):
            raise FieldError(("end",), "should be after start")
        return self


class Slice(_Bounds):
    start: Moment
    end: Moment
    label: Text | None = None


class _Range(_Bounds):
    every: Step | None = None
    stop_on_failure: bool = True


class Window(_Range):
    column: Text
    windows: list[Slice] = []

    @model_validator(mode="after")
    def _check(self) -> Self:
        generated = (self.start, self.end, self.every)
        if any(generated) if self.windows else not all(generated):
            raise ValueError("needs either windows, or start, end and every")
        return self


class Catchup(_Range):
    enabled: bool = False
    column: Text | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.enabled and not (self.end and self.every):
            raise ValueError("needs end and every")
        return self


class Execution(Model):
    freshness: Annotated[Literal["batch", "near_real_time", "real_time"], AnyCase] | None = None
    latency_target: Text | None = None
    preferred: Annotated[Literal["scheduled", "event_driven", "continuous", "available_now"], AnyCase] | None = None
    fallback: Annotated[Literal["scheduled", "batch_incremental", "review_required", "fail"], AnyCase] | None = None
    window: Window | None = None
    catchup: Catchup | None = None

    @property
    def slicing(self) -> Window | Catchup | None:
        """The block that cuts a run into slices, if any."""
        return self.window or (self.catchup if self.catchup and self.catchup.enabled else None)
