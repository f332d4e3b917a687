"""Three ranks start, of a job that expects four."""

import rankwatch
from rankwatch_server.demo.jobs import _toy as toy

rankwatch.watch()
toy.start()
