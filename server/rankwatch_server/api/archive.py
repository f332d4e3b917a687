"""Runs out, in and away: export, import and deletion."""

from __future__ import annotations

from fastapi import APIRouter

router = APIRouter()
