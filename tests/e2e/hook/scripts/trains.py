"""Trains, prints a digest of its weights and exits with 7. The words in WITH change how."""

import hashlib
import os
import signal
import socket
import sys
import threading

import torch
import torch.distributed as dist
from stage import note, pause

import rankwatch

WITH = os.environ.get("WITH", "").split()

if __name__ == "__main__":
    os.dup2(out := os.open("stdout", os.O_WRONLY | os.O_CREAT), 1)
    os.close(out)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if "closed-stderr" in WITH:
        os.close(2)
    if "broken-stderr" in WITH:
        reading, writing = os.pipe()
        os.dup2(writing, 2)
        os.close(reading)
    if "hanging-dns" in WITH:
        socket.getaddrinfo = lambda *_, **__: threading.Event().wait()
    if "newer-protocol" in WITH:
        rankwatch.protocol.VERSION += 1

rankwatch.watch()


def main():
    if "closed-stderr" in WITH:  # as a job does that turns its output into a log
        while (log := os.open("log", os.O_WRONLY | os.O_CREAT)) != 2:
            os.close(log)  # the hook's thread may hold the lowest number for a moment, not for good
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    loader = torch.utils.data.DataLoader(
        torch.randn(40, 8),
        batch_size=4,
        shuffle=True,
        num_workers=1,
        multiprocessing_context="spawn" if "spawned-workers" in WITH else "fork",
        persistent_workers="spawned-workers" in WITH,
    )
    for _ in range(2):
        for batch in loader:
            model(batch).square().mean().backward()
            optimizer.step()
        note("halfway")
        pause("go on")
    print(hashlib.sha256(model.module.weight.detach().numpy().tobytes()).hexdigest(), flush=True)
    for name in {"SIGINT", "SIGTERM"}.intersection(WITH):
        signal.raise_signal(getattr(signal, name))
    dist.destroy_process_group()
    sys.exit(7)


if __name__ == "__main__":
    main()
