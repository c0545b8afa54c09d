# From the repository's root: docker build -f deploy/Dockerfile -t metagate .
# Any image like Debian will do, if its `python` is 3.11 or later and has venv.
ARG BASE=python:3.12-slim
FROM ${BASE} AS build
# For the local entailment monitor: --build-arg EXTRAS='[entailment]'
ARG EXTRAS=""
RUN python -m venv /opt/gate
COPY pyproject.toml README.md LICENSE /source/
COPY gate /source/gate
# With the extras that a setting alone turns on.
RUN /opt/gate/bin/pip install --no-cache-dir "/source[otel,registry,sso]" "/source${EXTRAS}"

FROM ${BASE}
# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --create-home --home-dir /var/lib/gate --shell /usr/sbin/nologin gate
COPY --from=build /opt/gate /opt/gate
ENV PATH=/opt/gate/bin:$PATH PYTHONUNBUFFERED=1
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
WORKDIR /var/lib/gate
EXPOSE 6066 8066
ENTRYPOINT ["gate"]
CMD ["--help"]
