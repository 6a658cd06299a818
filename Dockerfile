# Piper, on a CPU. This image has never been built. See docs/how-to/deployment.md.
FROM python:3.11-slim

WORKDIR /src
COPY constraints.txt .
RUN pip install --no-cache-dir --index-url https://download.pytorch.org/whl/cpu "$(grep '^torch==' constraints.txt)"
COPY . .
ARG SOURCE_COMMIT
RUN pip install --no-cache-dir --constraint constraints.txt '.[piper]' \
    && useradd --uid 10001 --create-home --home-dir /data voxwire

USER 10001
WORKDIR /data
VOLUME /data
ENV VOXWIRE_MODEL=piper VOXWIRE_HOST=0.0.0.0 VOXWIRE_DATA_DIR=/data VOXWIRE_LOG_FORMAT=json HF_HOME=/data/hub
EXPOSE 8091
HEALTHCHECK --start-period=5m CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8091/health')"]
ENTRYPOINT ["voxwire"]
CMD ["serve"]
