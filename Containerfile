FROM python:3.13-slim@sha256:9d2e5553305c7c7b0097999bb17187c69b921ccd6bc9d40e4bb5ebe652c00285 AS base

FROM base AS build
WORKDIR /source
COPY requirements/build.txt requirements/image.txt requirements/
RUN pip install --no-cache-dir --no-deps --only-binary :all: --require-hashes -r requirements/build.txt \
    && python -m venv --without-pip /opt/checkrein \
    && pip --python /opt/checkrein install --no-cache-dir --no-deps --only-binary :all: --require-hashes -r requirements/image.txt
COPY pyproject.toml README.md ./
COPY src src
RUN python -m hatchling build --target wheel \
    && pip --python /opt/checkrein install --no-cache-dir --no-deps --no-index dist/*.whl

FROM base
RUN useradd --uid 10001 --create-home checkrein \
    && install -d -m 700 -o checkrein -g checkrein /var/lib/checkrein
COPY --from=build /opt/checkrein /opt/checkrein
ENV PATH=/opt/checkrein/bin:$PATH CHECKREIN_STATE=/var/lib/checkrein
USER 10001
WORKDIR /app
VOLUME /var/lib/checkrein
EXPOSE 8700
ENTRYPOINT ["checkrein"]
CMD ["--help"]
