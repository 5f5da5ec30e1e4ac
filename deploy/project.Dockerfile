# Roundel with a project in it, and the packages of the project's requirements.txt, if it has one:
# docker build -f deploy/project.Dockerfile -t registry.example.com/shop:1 path/to/shop
ARG ROUNDEL=localhost/roundel:0.2.0

FROM ${ROUNDEL}
# A pool's image is built on the project's, with requirements-POOL.txt.
ARG REQUIREMENTS=requirements.txt
USER 0
COPY . /project
RUN chmod -R a+rX /project \
    && if [ -f "$REQUIREMENTS" ]; then pip install --no-cache-dir -r "$REQUIREMENTS" && pip check; fi
USER 10001:10001
