# One image for every service. From the repository's root: docker build -f deploy/Dockerfile -t localhost/roundel:0.2.0 .
ARG PYTHON=python:3.11-slim-trixie

FROM ${PYTHON} AS dependencies
ENV UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 UV_PYTHON_DOWNLOADS=never
RUN apt-get update && apt-get install --yes --no-install-recommends binutils \
    && python3 -m venv /uv && /uv/bin/pip install --quiet --no-cache-dir uv
WORKDIR /source
COPY pyproject.toml requirements.txt ./
# Extras of pyproject.toml, with commas between, such as local,analyzers.
ARG EXTRAS=
# py-rattler, at 89 MB, only fetches Postgres for `roundel dev`. pip is for the images that are built on this one.
RUN sed -i '/"py-rattler/d' pyproject.toml \
    && /uv/bin/uv venv --python python3 /opt/roundel \
    && /uv/bin/uv pip install --python /opt/roundel --constraints requirements.txt \
        --requirements pyproject.toml ${EXTRAS:+--extra "$EXTRAS"} pip \
    && cd /opt/roundel/lib/python3*/site-packages \
    && find numpy -name tests -prune -exec rm -r {} + \
    && find . \( -name '*.c' -o -name '*.pyx' -o -name '*.pxi' -o -name '*.po' -o -name '*.exe' \) -type f -delete \
    && find aiohttp asyncpg cryptography frozenlist httptools multidict nacl propcache pyfastcdc regex selectolax uvloop yaml yarl \
        -name '*.so' -exec strip --strip-unneeded {} +

FROM dependencies AS package
COPY README.md ./
COPY apps apps
COPY libs libs
COPY services services
RUN /uv/bin/uv pip install --python /opt/roundel --no-deps --prefix /package .

FROM ${PYTHON}
# tini reaps the processes that tools leave behind. /cache is open to all, since compose runs as the project's owner.
# The base has no bytecode, and on a read-only root every process would compile the standard library again.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap tini \
    && apt-get clean && rm -rf /var/lib/apt/lists/* \
    && python3 -m compileall -q -x '/(test|idlelib|lib2to3|tkinter|turtledemo|site-packages)/' \
        "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /tmp --shell /usr/sbin/nologin roundel \
    && mkdir /project /cache \
    && chmod 1777 /cache
COPY --from=dependencies /opt/roundel /opt/roundel
COPY --from=package /package /opt/roundel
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
