"""A server that completes the handshake, and then talks nonsense."""

import contextlib
import json
import random

from websockets.exceptions import ConnectionClosed

from tests.e2e.hook.listening import StandIn

_VALUES = [None, True, -1, 0, 1e-300, 9e11, 1e300, float("nan"), "", "evidence", [], {"a": {}}]
_FIELDS = ("rank", "run", "interval_s", "clock_offset_s", "clock_s", "want")


def _odd_replies(connection, chance):
    for _ in range(150):
        connection.send(json.dumps({name: chance.choice(_VALUES) for name in _FIELDS}))


def _flood(connection, _):
    while True:
        connection.send('{"want": "evidence"}')


_TURNS = (
    _odd_replies,
    _flood,
    lambda connection, chance: connection.socket.sendall(chance.randbytes(999)),
    lambda connection, _: connection.send("[" * 50_000),
    lambda connection, _: connection.send(b"\xff" * 100_000),
)


class Babbler(StandIn):
    def __init__(self):
        self._connections = 0
        super().__init__(self._babble, close_timeout=1)

    def has_failed(self):
        """The hook has given up on one connection, and made another."""
        return self._connections > 1

    def has_said_it_all(self):
        return self._connections > len(_TURNS)

    def _babble(self, connection):
        turn, self._connections = self._connections, self._connections + 1
        with contextlib.suppress(ConnectionClosed, OSError):
            connection.recv()
            _TURNS[turn % len(_TURNS)](connection, random.Random(turn))
            connection.recv()
