"""By how long does the hook delay a job's exit, whatever the server does?

python -m benchmarks.hook.exits

The time is from the first of the job's exit handlers to the last; the hook's runs between them.
"""

import atexit
import signal
import socket
import threading
import time

from benchmarks.hook import figures

GOAL_S, JOBS = 2.0, 3


def measure(hanging_dns):
    import rankwatch

    if hanging_dns:
        socket.getaddrinfo = lambda *_, **__: threading.Event().wait()
    began = []
    atexit.register(lambda: figures.hand_in(delay_s=time.monotonic() - began[0]))
    rankwatch.watch()
    atexit.register(lambda: began.append(time.monotonic()))
    for _ in range(50):
        rankwatch.step()
        time.sleep(0.02)


def main():
    from tests.e2e.hook.babbling import Babbler
    from tests.support.processes import free_port

    def show(what, url, hanging_dns=False):
        with figures.start(__file__, JOBS, url, folder, {"hanging_dns": hanging_dns}) as job:
            delays = [rank["delay_s"] for rank in figures.collect(job)]
        figures.show(what, (max(delays), min(delays), max(delays)), "s", GOAL_S, 2)

    print("The longest delay of a rank's exit (range)")
    with figures.real_server() as server, Babbler() as babbler:
        folder = server.log.parent
        show("a healthy server", server.url)
        show("no server", f"127.0.0.1:{free_port()}")
        show("a server that answers garbage", babbler.url)
        show("a name whose look-up never ends", server.url, hanging_dns=True)
        server.process.send_signal(signal.SIGSTOP)
        show("a frozen server", server.url)


if __name__ == "__main__":
    measure(**figures.given()) if figures.given() else main()
