# From the root of the checkout: docker build --file deploy/Dockerfile --tag fedsc .
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
WORKDIR /src
COPY . .
RUN deploy/bundle /wheels
RUN python -m venv --without-pip /opt/fedsc \
 && python -m pip --quiet --python /opt/fedsc/bin/python install \
      --no-index --find-links /wheels --require-hashes --requirement /wheels/requirements.txt
RUN install deploy/with-kernels /opt/fedsc/bin/ \
 && NUMBA_CACHE_DIR=/opt/fedsc/kernels /opt/fedsc/bin/with-kernels /opt/fedsc/bin/python deploy/warm.py

FROM ${BASE} AS runtime
RUN groupadd --gid 10001 fedsc \
 && useradd --uid 10001 --gid fedsc --home-dir /tmp --no-create-home --shell /usr/sbin/nologin fedsc \
 && install -d -o fedsc -g fedsc /var/lib/fedsc /results
COPY --from=build /opt/fedsc /opt/fedsc
ENV PATH=/opt/fedsc/bin:$PATH PYTHONUNBUFFERED=1 XDG_STATE_HOME=/var/lib
WORKDIR /var/lib/fedsc
USER 10001:10001
EXPOSE 7443
ENTRYPOINT ["with-kernels", "fedsc"]
CMD ["--help"]

# For docker-compose.yml. A new volume takes the owner of the folder that it covers.
FROM runtime AS demo
USER 0
RUN install -d -o fedsc -g fedsc /data \
 && for site in site-1 site-2 site-3 site-4 site-5; do \
      install -d -o fedsc -g fedsc /demo/$site/inbox /demo/$site/results; \
    done
USER 10001:10001

# The last stage is what a plain build makes.
FROM runtime
