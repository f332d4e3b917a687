"""What has come from ranks, in the order of its arrival.

Reading a socket only stamps the time and queues the bytes. The work is done in short turns, so
that requests and rounds go on while every rank of a hung job sends its evidence, and so that the
server's own lag changes neither the ranks' clock offsets nor the order in which they went.
"""

from __future__ import annotations

import asyncio
import logging
from collections import deque
from collections.abc import Callable

from rankwatch_server.ingest import clocks

log = logging.getLogger("rankwatch")

#: Reports that are handled together cost less than each on its own.
GATHER_S = 0.03
TURN_S = 0.002

#: Takes the bytes, or None for the connection's end, and the time of their arrival.
Handler = Callable[[bytes | None, float], None]


class Inbox:
    def __init__(self) -> None:
        self._waiting: deque[tuple[Handler, bytes | None, float]] = deque()
        self._turn: asyncio.Handle | None = None

    def put(self, handler: Handler, data: bytes | None) -> None:
        self._waiting.append((handler, data, clocks.now()))
        if data is None:  # its peers must be asked for a report before a launcher ends them
            if self._turn is not None:
                self._turn.cancel()
            self._turn = asyncio.get_running_loop().call_soon(self._take_turn)
        elif self._turn is None:
            self._turn = asyncio.get_running_loop().call_later(GATHER_S, self._take_turn)

    def lag_s(self) -> float:
        return clocks.now() - self._waiting[0][2] if self._waiting else 0.0

    def _take_turn(self) -> None:
        waiting, until = self._waiting, clocks.now() + TURN_S
        while waiting and clocks.now() < until:
            handler, data, arrived_at = waiting.popleft()
            try:
                handler(data, arrived_at)
            except Exception:
                log.exception("cannot handle a rank's message")
        self._turn = asyncio.get_running_loop().call_soon(self._take_turn) if waiting else None
