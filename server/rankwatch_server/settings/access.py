"""Who may reach the server, and how."""

from __future__ import annotations

from pydantic import BaseModel


class Access(BaseModel):
    pass
