# Tests each change, and releases each tag that passes. See docs/releasing.md.
name: ci
on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-go@v6
        with: {go-version: "1.26", check-latest: true}
      - uses: mamba-org/setup-micromamba@v2
        with: {init-shell: none}
      - name: Install the tools
        run: |
          sudo apt-get -qq update
          sudo apt-get -qq install -y --no-install-recommends xfsprogs prometheus prometheus-alertmanager
          micromamba create -qy -p "$RUNNER_TEMP/tools" -c conda-forge golangci-lint=2.12 kubernetes-helm=4.2
          echo "$RUNNER_TEMP/tools/bin" >>"$GITHUB_PATH"
      - run: make lint lint-deploy lint-release
      - name: make test, as root for BPF and mounts
        run: sudo --preserve-env env "PATH=$PATH" make test

  release:
    if: github.ref_type == 'tag'
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    environment: release
    permissions:
      contents: write
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 0, persist-credentials: false}
      - uses: actions/setup-go@v6
        with: {go-version: "1.26", check-latest: true, cache: false}
      - uses: mamba-org/setup-micromamba@v2
        with: {init-shell: none}
      - run: make release-tools
      - name: Log in to the registry
        run: docker login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_TOKEN"
        env:
          REGISTRY_USER: ${{ vars.REGISTRY_USER }}
          REGISTRY_TOKEN: ${{ secrets.REGISTRY_TOKEN }}
      - run: make release VERSION="$GITHUB_REF_NAME"
        env:
          DOWNLOAD_URL: ${{ github.server_url }}/${{ github.repository }}/releases/download/${{ github.ref_name }}
          GITHUB_TOKEN: ${{ github.token }}
          COSIGN_KEY: env://COSIGN_PRIVATE_KEY
          COSIGN_PRIVATE_KEY: ${{ secrets.COSIGN_PRIVATE_KEY }}
          COSIGN_PASSWORD: ${{ secrets.COSIGN_PASSWORD }}
