"""Debian's nginx, with all of its files in one folder."""

import contextlib
import shutil
import socket

from tests.support import processes


@contextlib.contextmanager
def nginx(folder, configuration, port):
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    files = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    files += f"access_log {folder}/access.log;"
    path, log = folder / "nginx.conf", folder / "nginx.log"
    path.write_text(configuration.replace("http {", f"http {{ {files}", 1))
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    options = f"daemon off; master_process off; pid {folder}/pid;"
    process = processes.start([program, "-e", "stderr", "-c", path, "-g", options], log)
    try:
        processes.wait_until(lambda: _listens(port), log.read_text)
        yield
    finally:
        processes.kill(process)


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
