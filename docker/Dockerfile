# A site image. Build it from the top of the checkout: docker build -f docker/Dockerfile -t omopstack .
ARG BASE=python:3.11-slim-bookworm
FROM ${BASE}

ENV PATH=/opt/omopstack/bin:/usr/local/bin:/usr/bin:/bin PIP_NO_CACHE_DIR=1
COPY docker/requirements.txt /source/
RUN python3 -m venv /opt/omopstack && pip install --only-binary :all: --no-deps -r /source/requirements.txt

COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
COPY sql /source/sql
COPY cohorts /source/cohorts
COPY docker/entrypoint.sh /usr/local/bin/entrypoint.sh
# The demo compiles the kernels. Numba ties them to their sources' times, which image layers cut to whole seconds.
RUN pip install --no-deps /source && pip check && rm -r /source \
    && find /opt/omopstack/lib/*/site-packages/omopstack -name '*.py' -exec touch -d 2020-01-01 {} + \
    && python -m compileall -q /opt/omopstack/lib/*/site-packages/omopstack \
    && NUMBA_CACHE_DIR=/opt/kernels omopstack --quiet demo --out /tmp/demo && rm -r /tmp/demo \
    && chmod -R a+rX /opt/kernels \
    && /usr/sbin/useradd --uid 10001 --no-create-home site \
    && install -d -o site -g site /work /study /exchange /simulated

USER 10001
ENV HOME=/tmp NUMBA_CACHE_DIR=/tmp/kernels
WORKDIR /work
ENTRYPOINT ["sh", "/usr/local/bin/entrypoint.sh"]
CMD ["omopstack", "--help"]
