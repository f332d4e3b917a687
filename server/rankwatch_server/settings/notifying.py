"""Where alerts are sent."""

from __future__ import annotations

from pydantic import BaseModel


class Notifying(BaseModel):
    pass
