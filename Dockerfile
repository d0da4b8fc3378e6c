# docker build --tag kg-api-router:0.2.0 .
ARG BASE=python:3.11-slim-bookworm

FROM $BASE AS build
COPY . /opt/source
RUN python -m venv /opt/router/venv
RUN /opt/router/venv/bin/pip install --no-cache-dir --constraint /opt/source/constraints.txt '/opt/source[server,postgres]'
# The embedding model goes into the image, so that a container never downloads it.
RUN HF_HUB_CACHE=/opt/router/models /opt/router/venv/bin/router --home /opt/scratch embed && chmod -R a+rX /opt/router/models

FROM $BASE
RUN useradd --uid 10001 --user-group --home-dir /var/lib/router --shell /usr/sbin/nologin router \
    && install -d -o router -g router -m 700 /var/lib/router
COPY --from=build /opt/router /opt/router
ENV PATH=/opt/router/venv/bin:$PATH \
    HF_HUB_CACHE=/opt/router/models \
    ROUTER_HOME=/var/lib/router \
    ROUTER_ENVIRONMENT=prod \
    PYTHONUNBUFFERED=1
# A number, since Kubernetes cannot check `runAsNonRoot` against a name.
USER 10001:10001
WORKDIR /var/lib/router
VOLUME /var/lib/router
EXPOSE 8000
HEALTHCHECK --start-period=2m CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000, timeout=5); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["router"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]
