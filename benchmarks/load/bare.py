"""The yardstick: a FastAPI endpoint that only decodes reports, on uvicorn's fastest WebSockets.

python -m benchmarks.load.bare PORT
"""

import contextlib
import sys

import uvicorn
from fastapi import FastAPI, WebSocket

from rankwatch_server.api.serving import BACKLOG, WEBSOCKETS
from rankwatch_server.ingest.capacity import prepare_process
from rankwatch_server.ingest.decoding import decode


@contextlib.asynccontextmanager
async def lifespan(_):
    prepare_process()
    yield


app = FastAPI(lifespan=lifespan)


@app.websocket("/api/v1/ingest")
async def ingest(socket: WebSocket):
    await socket.accept()
    while (event := await socket.receive())["type"] == "websocket.receive":
        decode(event["bytes"])


if __name__ == "__main__":
    options = {"ws": "websockets-sansio", "backlog": BACKLOG, "log_level": "warning"}
    uvicorn.run(app, port=int(sys.argv[1]), **options, **WEBSOCKETS)
