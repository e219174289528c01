FROM python:3.13-slim AS build
WORKDIR /src
COPY pyproject.toml README.md requirements/constraints.txt ./
COPY service service
# pip compiles the bytecode now, which a read-only container could not do later.
RUN python -m venv --without-pip /opt/linserve \
    && python -m pip --python /opt/linserve/bin/python install --no-cache-dir --only-binary :all: \
        --constraint constraints.txt '.[s3,onnx,grpc]'

FROM python:3.13-slim
COPY --from=build /opt/linserve /opt/linserve
RUN install -d -o 10001 -g 10001 /data
# matplotlib keeps its font list under HOME.
ENV PATH=/opt/linserve/bin:$PATH \
    HOME=/tmp \
    LINSERVE_HOST=0.0.0.0 \
    LINSERVE_PORT=8000 \
    LINSERVE_STORE=/data/store
# A number, because Kubernetes cannot tell from a name that the user is not root.
USER 10001:10001
WORKDIR /data
# Nothing else is written to, so `docker run --read-only` needs no further flag.
VOLUME ["/data", "/tmp"]
# gRPC is served only with LINSERVE_GRPC_PORT=8001.
EXPOSE 8000 8001
# Like the kubelet's probes, it does not verify the certificate, which is seldom for this address.
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client as h, os, ssl, sys; at = '127.0.0.1', int(os.environ['LINSERVE_PORT']); c = h.HTTPSConnection(*at, context=ssl._create_unverified_context()) if os.environ.get('LINSERVE_TLS_CERT') else h.HTTPConnection(*at); c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["linserve"]
CMD ["serve"]
