# A tag such as v0.2.0 publishes the images and the chart to this repository's packages, and the wheel to its release.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.names.outputs.version }}
      registry: ${{ steps.names.outputs.registry }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version: "3.12"}
      - uses: azure/setup-helm@v4
      - name: Check that the tag is the version
        id: names
        run: |
          version=${GITHUB_REF_NAME#v}
          if ! grep -qxF "version = \"$version\"" pyproject.toml || ! grep -qxF "version: $version" deploy/Chart.yaml; then
            echo "::error::pyproject.toml and deploy/Chart.yaml must both have the version $version."
            exit 1
          fi
          echo "version=$version" >> "$GITHUB_OUTPUT"
          echo "registry=ghcr.io/${GITHUB_REPOSITORY,,}" >> "$GITHUB_OUTPUT"
      - name: Build the wheel, and try it
        run: |
          pip install build
          python -m build
          pip install dist/*.whl
          nightmesh --help
      - name: Package the chart, with the images' registry as its default
        env:
          REGISTRY: ${{ steps.names.outputs.registry }}
        run: |
          sed -i "s|^  registry: .*|  registry: $REGISTRY|" deploy/values.yaml
          helm lint --strict deploy
          helm package deploy --destination dist
      - uses: actions/upload-artifact@v4
        with: {name: dist, path: dist}

  images:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    strategy:
      matrix:
        image: [inference, inference-cpu, memory, tools, harness]
    env:
      IMAGE: ${{ matrix.image }}
      REGISTRY: ${{ needs.build.outputs.registry }}
      VERSION: ${{ needs.build.outputs.version }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - name: Make room for vLLM's image
        if: matrix.image == 'inference'
        run: sudo rm -rf /usr/share/dotnet /usr/local/lib/android /usr/local/.ghcup /opt/hostedtoolcache
      - run: bash scripts/build-image.sh "$IMAGE" "$REGISTRY/$IMAGE:$VERSION" --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - name: Push
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          docker push "$REGISTRY/$IMAGE:$VERSION"

  # Last, so that no published chart names an image that is missing.
  publish:
    needs: [build, images]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
      REGISTRY: ${{ needs.build.outputs.registry }}
    steps:
      - uses: azure/setup-helm@v4
      - uses: actions/download-artifact@v4
        with: {name: dist, path: dist}
      - run: |
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          helm push dist/*.tgz "oci://$REGISTRY/charts"
          gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes
