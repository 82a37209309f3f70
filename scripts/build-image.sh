#!/usr/bin/env bash
# Usage: build-image.sh IMAGE TAG [OPTION...]
# IMAGE is inference, inference-cpu, memory, tools or harness. BUILDER is docker (the default), podman or buildah.
set -euo pipefail
cd "$(dirname "$0")/.."
image=$1
tag=$2
shift 2

if [[ $image == inference ]]; then
  recipe=(--file deploy/docker/vllm.Dockerfile)
else
  recipe=(--file deploy/docker/Dockerfile --build-arg "SERVICE=${image%-cpu}")
fi
exec "${BUILDER:-docker}" build "${recipe[@]}" --tag "$tag" "$@" .
