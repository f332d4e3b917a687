"""Times alert queries from a process of its own, which the generator's thread cannot hold up.

python -m benchmarks.load.queries PORT
"""

import http.client
import itertools
import random
import sys
import time

PATHS = ("/api/v1/alerts?state=firing", "/api/v1/alerts?job=load-0")
EVERY_S = 0.1

if __name__ == "__main__":
    connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
    for path in itertools.cycle(PATHS):
        began = time.time()
        connection.request("GET", path)
        response = connection.getresponse()
        response.read()
        assert response.status == 200
        print(began, time.time() - began, flush=True)
        time.sleep(random.uniform(0, 2 * EVERY_S))
