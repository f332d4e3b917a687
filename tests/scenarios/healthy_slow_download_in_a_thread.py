"""Rank 0 waits 18 s for a thread that downloads weights at 300 kB/s, and rank 1 waits for it."""

import socket
import subprocess
import threading

import rankwatch
from kit import *

CASE = {"ranks": 2, "alerts": []}

SERVER = """
import socket, sys, time
client, _ = socket.socket(fileno=int(sys.argv[1])).accept()
for _ in range(180):
    client.sendall(bytes(30_000))
    time.sleep(0.1)
"""

rankwatch.watch()


def download(address):
    with socket.create_connection(address) as connection:
        while connection.recv(1 << 16):
            pass


if join_group() == 0:
    listener = socket.create_server(("127.0.0.1", 0))
    fd = listener.fileno()
    # In the background of a shell that ends, so that it is no child of the rank.
    subprocess.run(
        ["sh", "-c", '"$@" &', "-", sys.executable, "-c", SERVER, str(fd)], pass_fds=[fd]
    )
    fetching = threading.Thread(target=download, args=(listener.getsockname(),))
    fetching.start()
    fetching.join()
dist.barrier()
train(10)
dist.destroy_process_group()
