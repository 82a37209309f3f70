# memory, tools, harness, and inference with no GPU. `make images` builds them all.
ARG BASE=docker.io/library/python:3.12.11-slim-bookworm
FROM $BASE AS base
ENV PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1

# llama.cpp is compiled in a stage of its own, so that no image holds the compiler.
FROM base AS compiled
ARG SERVICE
WORKDIR /wheels
COPY pyproject.toml services/inference/llama-cpp.cmake /source/
# Without GGML_NATIVE, it runs on any x86 processor with AVX2, and not only on the builder's.
ENV CMAKE_ARGS="-DLLAVA_BUILD=OFF -DGGML_NATIVE=OFF -DCMAKE_PROJECT_llama.cpp_INCLUDE=/source/llama-cpp.cmake"
# hadolint ignore=DL3008,DL3009
RUN if [ "$SERVICE" = inference ]; then apt-get update \
    && apt-get install -y --no-install-recommends g++ make \
    && python3 -m pip wheel --no-deps "$(grep -o 'llama-cpp-python==[0-9.]*' /source/pyproject.toml)"; fi

FROM base
ARG SERVICE
ARG TORCH_SOURCE="--index-url https://download.pytorch.org/whl/cpu"

RUN useradd --uid 10001 --create-home nightmesh && install -d -o nightmesh /data /models
# A run's checks need their compilers too: build an image of your own on the tools image.
# hadolint ignore=DL3008,SC2086
RUN case "$SERVICE" in \
      tools) packages="git libseccomp2 make openssh-client" ;; \
      inference) packages=libgomp1 ;; \
      *) exit 0 ;; \
    esac \
    && apt-get update && apt-get install -y --no-install-recommends $packages && rm -rf /var/lib/apt/lists/*
# PyPI's torch brings gigabytes of CUDA.
# hadolint ignore=SC2086,DL3013
RUN case "$SERVICE" in inference|memory) python3 -m pip install --no-deps $TORCH_SOURCE torch==2.13.0+cpu;; esac

WORKDIR /source
COPY --from=compiled /wheels wheels
COPY pyproject.toml README.md LICENSE ./
COPY nightmesh nightmesh
COPY services services
# hadolint ignore=DL3013
RUN case "${SERVICE:?give it with --build-arg}" in inference) extra=llamacpp ;; *) extra=$SERVICE ;; esac \
    && python3 -m pip install --find-links wheels ".[$extra]"

USER 10001
WORKDIR /home/nightmesh
ENV SERVICE=$SERVICE
CMD ["sh", "-c", "exec python3 -m nightmesh_$SERVICE"]
