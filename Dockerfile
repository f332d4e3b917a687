FROM python:3.12-slim AS build
WORKDIR /src
COPY pyproject.toml README.md ./
COPY deploy/constraints.txt ./
COPY alembic alembic
COPY client_hook client_hook
COPY frontend frontend
COPY server server
RUN python -m venv --without-pip /opt/rankwatch \
    && pip --python /opt/rankwatch/bin/python install --no-cache-dir \
    --constraint constraints.txt '.[postgresql,apprise]'

FROM python:3.12-slim AS base
RUN useradd --uid 10001 --create-home rankwatch && install -d -o rankwatch /data
COPY --from=build /opt/rankwatch /opt/rankwatch
ENV PATH=/opt/rankwatch/bin:$PATH PYTHONUNBUFFERED=1

# Only the demo's job needs torch, which is several times the size of all the rest.
FROM base AS demo
RUN /usr/local/bin/pip --python /opt/rankwatch/bin/python install --no-cache-dir \
    --index-url https://download.pytorch.org/whl/cpu torch
USER 10001
CMD ["rankwatch", "demo", "--host", "0.0.0.0"]

# Last, so that a plain `docker build` gives the server.
FROM base AS server
ENV RANKWATCH_HOST=0.0.0.0 RANKWATCH_TOKEN_FILE=/data/token XDG_DATA_HOME=/data
USER 10001
VOLUME /data
EXPOSE 8642
# http.client, unlike urllib, ignores the http_proxy that Docker may hand to containers.
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ.get('RANKWATCH_PORT') or 8642)); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
CMD ["rankwatch", "serve"]
