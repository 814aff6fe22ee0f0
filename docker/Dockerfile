# Any Debian-like image with Python 3.11 or later will do. The extra `crf` needs its headers too.
ARG BASE=python:3.11.13-slim-bookworm

FROM ${BASE} AS build
# For example "[cuda]" or "[cuda,heic]".
ARG EXTRAS=""
# The extra `crf` has no wheel. The compiler stays in this stage.
# hadolint ignore=DL3008
RUN case "${EXTRAS}" in *crf* | *dev*) \
        apt-get update \
        && apt-get install -y --no-install-recommends g++ \
        && rm -rf /var/lib/apt/lists/* ;; \
    esac
COPY . /source
RUN python3 -m venv /opt/whymask \
    && /opt/whymask/bin/pip install --no-cache-dir -c /source/constraints.txt "/source${EXTRAS}"

FROM ${BASE}
COPY --from=build /opt/whymask /opt/whymask
RUN useradd --uid 10001 --create-home whymask \
    && install -d -o whymask -m 700 /data/store \
    && install -d -o whymask /data/models
ENV PATH=/opt/whymask/bin:$PATH WHYMASK_STORE=/data/store WHYMASK_MODELS=/data/models
USER 10001
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=10s --start-period=60s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
CMD ["whymask", "serve", "--host", "0.0.0.0", "--port", "8000"]
