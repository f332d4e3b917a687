"""Like a daemon, the job closes all descriptors. Its own files and sockets take their numbers."""

import os
import socket
import tempfile
import time

import rankwatch

rankwatch.watch()
time.sleep(0.5)
os.closerange(3, 256)
with tempfile.TemporaryFile() as file:
    pairs = [socket.socketpair() for _ in range(4)]
    for one, other in pairs:
        one.send(b"to the other")
        other.send(b"to the one")
    for _ in rankwatch.track(range(3)):
        time.sleep(0.5)
    print(file.write(b"checkpoint"), file.seek(0), file.read())
for pair in pairs:
    print([end.recv(100, socket.MSG_DONTWAIT) for end in pair], [end.close() for end in pair])
