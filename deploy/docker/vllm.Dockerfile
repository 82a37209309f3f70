# inference on a GPU.
FROM vllm/vllm-openai:v0.32.0

ENV PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1

RUN useradd --uid 10001 --create-home nightmesh && install -d -o nightmesh /models

WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY nightmesh nightmesh
COPY services services
# The base image has a newer NCCL than torch asks for. pip would downgrade it, so it is put back.
# hadolint ignore=DL3013
RUN python3 -m pip freeze > /tmp/before.txt \
    && sed -n '/^nvidia[-_]nccl/p' /tmp/before.txt > /tmp/nccl.txt \
    && python3 -m pip install ".[inference]" \
    && python3 -m pip install --no-deps --requirement /tmp/nccl.txt

USER 10001
WORKDIR /home/nightmesh
ENTRYPOINT []
CMD ["python3", "-m", "nightmesh_inference"]
