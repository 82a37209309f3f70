#!/usr/bin/env bash
# Usage: debian-base.sh TAG [ROOT]
# Makes a base image from Debian's packages, for a machine that can pull none. It needs root, debootstrap and buildah.
# ROOT is a folder that keeps the unpacked system between runs.
set -euo pipefail
tag=$1
root=${2:-build/debian}

if [[ ! -x $root/usr/local/bin/pip ]]; then
  mkdir -p "$root"
  [[ -x $root/usr/bin/python3 ]] || debootstrap --variant=minbase --include=python3-venv,ca-certificates bookworm "$root"
  # As in the official Python image, pip installs into /usr/local.
  chroot "$root" /usr/bin/python3 -m venv /usr/local
  chroot "$root" apt-get clean
fi

container=$(buildah from scratch)
buildah add --quiet "$container" "$root" /
buildah config --env PATH=/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin --env LANG=C.UTF-8 "$container"
buildah commit --quiet --rm "$container" "$tag"
