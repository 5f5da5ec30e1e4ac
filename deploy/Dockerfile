# One image for every service. From the repository's root: docker build -f deploy/Dockerfile -t localhost/roundel:0.1.0 .
ARG PYTHON=python:3.11-slim-trixie

FROM ${PYTHON} AS build
# Add qdrant, chroma, milvus or pinecone to use that vector store.
ARG EXTRAS=analyzers,local
ENV UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy UV_PYTHON_DOWNLOADS=never
WORKDIR /source
RUN python3 -m venv /source/.uv && /source/.uv/bin/pip install --quiet uv
COPY README.md pyproject.toml requirements.txt ./
COPY libs libs
COPY services services
RUN .uv/bin/uv build --wheel --python python3 --out-dir dist
# With pip, so that an image which is built on this one can add a project's packages.
RUN python3 -m venv /opt/roundel \
    && .uv/bin/uv pip install --python /opt/roundel/bin/python --constraints requirements.txt \
        "$(echo dist/*.whl)[${EXTRAS}]"

FROM ${PYTHON}
# tini reaps the processes that tools leave behind. /cache is open to all, since compose runs as the project's owner.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /tmp --shell /usr/sbin/nologin roundel \
    && mkdir /project /cache \
    && chmod 1777 /cache
COPY --from=build /opt/roundel /opt/roundel
ENV PATH=/opt/roundel/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin \
    HOME=/tmp \
    XDG_CACHE_HOME=/cache \
    ROUNDEL_PROJECT=/project \
    PYTHONDONTWRITEBYTECODE=1 \
    PYTHONUNBUFFERED=1
WORKDIR /project
USER 10001:10001
EXPOSE 7420
ENTRYPOINT ["tini", "--", "roundel"]
CMD ["--help"]
