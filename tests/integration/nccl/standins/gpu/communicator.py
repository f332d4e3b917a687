"""An NCCL communicator, after "Creating a Communicator" and "Operations" in NCCL's guide.

Ranks meet by datagram. A rank that has died is never noticed, as over NVLink.
"""

import collections
import os
import pickle
import queue
import socket
import threading
import time

#: How long ``ncclCommInitRank`` takes once all ranks have come.
INIT_S = float(os.environ.get("STANDIN_INIT_S", 0))
#: The first launch never connects, as when ACS breaks PCIe peer-to-peer.
NEVER_CONNECTS = os.environ.get("STANDIN_NEVER_CONNECTS") == "1"

_RANK = int(os.environ["RANK"])
_inbox, _arrival = {}, threading.Condition()
_socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)


def _address(rank):
    return f"\0nccl-standin-{os.environ['MASTER_PORT']}-{rank}"


def _receive():
    while True:
        key, value = pickle.loads(_socket.recv(1 << 17))
        with _arrival:
            _inbox[key] = value
            _arrival.notify_all()


def _post(rank, key, value):
    while True:
        try:
            return _socket.sendto(pickle.dumps(((key, _RANK), value)), _address(rank))
        except ConnectionRefusedError:
            time.sleep(0.05)


def _collect(rank, key):
    with _arrival:
        _arrival.wait_for(lambda: (key, rank) in _inbox)
        return _inbox.pop((key, rank))


def _hang():
    threading.Event().wait()


def _on_the_cpu(method):
    """Block the caller as native code does, with no frame of ``threading`` on its stack."""

    def blocking(*args):
        done = queue.SimpleQueue()
        threading.Thread(target=lambda: done.put(method(*args)), daemon=True).start()
        done.get()

    return blocking


_socket.bind(_address(_RANK))
threading.Thread(target=_receive, name="proxy", daemon=True).start()


class Communicator:
    def __init__(self, name, members):
        self._name, self._members = name, list(members)
        self._counts = collections.Counter()
        self._connected = set()

    def _key(self, *channel):
        self._counts[channel] += 1
        return self._name, channel, self._counts[channel]

    def _exchange(self, meetings):
        """Each meeting is a key, a global rank and what to tell it. Gives what each one said."""
        for key, rank, value in meetings:
            _post(rank, key, value)
        return [_collect(rank, key) for key, rank, _ in meetings]

    @_on_the_cpu
    def meet(self, purpose):
        """Block the CPU until every member has come, as ``ncclCommSplit`` does."""
        key = self._key(purpose)
        self._exchange([(key, rank, None) for rank in self._members])

    def create(self):
        self.meet("create")
        time.sleep(INIT_S)

    def connect(self, routes=()):
        """A first launch connects with the CPU blocked (``NCCL_RUNTIME_CONNECT``, since 2.22)."""
        if not self._connected.issuperset(routes or ["ring"]):
            self._connect(routes)

    @_on_the_cpu
    def _connect(self, routes):
        if NEVER_CONNECTS:
            _hang()
        if not routes:
            self.meet("connect")
        new = [route for route in dict.fromkeys(routes) if route not in self._connected]
        self._exchange([(self._key("connect", *route), self._peer(route), None) for route in new])
        self._connected.update(routes or ["ring"])

    def collective(self, form, data):
        """Collectives pair up in the order of their launch, and hang if their forms differ."""
        key = self._key("collective")
        said = self._exchange([(key, rank, (form, data)) for rank in self._members])
        if any(other != form for other, _ in said):
            _hang()
        return [data for _, data in said]

    def transfer(self, messages):
        """Each message is a route and its data. Grouped ones progress together."""
        return self._exchange([(self._key(*way), self._peer(way), data) for way, data in messages])

    def _peer(self, route):
        source, target = (self._members[place] for place in route)
        return target if source == _RANK else source
