"""A small line of a run's progress, evenly spaced over however long it has run."""

from __future__ import annotations

POINTS = 48


class Trend:
    def __init__(self, values: list[int] | None = None, seen: int = 0) -> None:
        self.values = values or []
        self._seen = seen
        self._latest: int | None = None

    def add(self, value: int) -> None:
        value = max(0, value)
        stride = 1 << (self._seen // POINTS).bit_length()
        if self._seen % stride == 0:
            if len(self.values) >= POINTS:
                del self.values[1::2]
            self.values.append(value)
            self._latest = None
        else:
            self._latest = value
        self._seen += 1

    def shown(self) -> list[int]:
        return list(self.values) if self._latest is None else [*self.values, self._latest]
