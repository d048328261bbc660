# Run by "make release" and "make dist", which set the environment. See docs/releasing.md.
# The image and the chart are left to deploy/publish: GoReleaser packs no chart, and without Docker
# its images hold one program.
version: 2
project_name: mountsight
dist: dist/release

builds:
  - &linux
    id: mountsight
    binary: mountsight
    main: ./cmd/mountsight
    targets: [linux_amd64, linux_arm64]
    ldflags: ["{{ .Env.LDFLAGS }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
  - <<: *linux
    id: mountsight-keeper
    binary: mountsight-keeper
    main: ./cmd/mountsight-keeper
  - <<: *linux
    id: kubectl-mountsight
    binary: kubectl-mountsight
    main: ./cmd/kubectl-mountsight
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64]

archives:
  - id: all
    name_template: "mountsight_{{ .Env.VERSION }}_{{ .Os }}_{{ .Arch }}"
    allow_different_binary_count: true
    files: &files
      - LICENSE
      - {src: deploy/kubectl_complete-mountsight, strip_parent: true}
  # A krew manifest is made only from archives of one program.
  - id: plugin
    ids: [kubectl-mountsight]
    name_template: "kubectl-mountsight_{{ .Env.VERSION }}_{{ .Os }}_{{ .Arch }}"
    files: *files

sboms:
  - artifacts: archive
    args: [$artifact, --output, spdx-json=$document]
    env: [SYFT_CHECK_FOR_APP_UPDATE=false]

checksum:
  name_template: checksums.txt

signs:
  - artifacts: checksum
    cmd: cosign
    signature: ${artifact}.sigstore.json
    args: [sign-blob, --yes, "--key={{ .Env.COSIGN_KEY }}", --use-signing-config=false, --tlog-upload=false,
           "--bundle=${signature}", "${artifact}"]

krews:
  - ids: [plugin]
    url_template: "{{ .Env.DOWNLOAD_URL }}/{{ .ArtifactName }}"
    homepage: https://github.com/mountsight/mountsight
    short_description: See if a config change reached every process
    description: |
      Tells whether a ConfigMap or Secret change reached every running process,
      and if not, where it stopped.
    caveats: The cluster needs mountsight's agents, which its Helm chart installs.
    # The manifest goes with the release's files, and to no index.
    skip_upload: true
    repository: {owner: mountsight, name: mountsight}

changelog:
  disable: true

release:
  disable: '{{ not (isEnvSet "GITHUB_TOKEN") }}'
  # The image and the chart are pushed afterwards, and may yet fail.
  draft: true
  replace_existing_draft: true
  prerelease: auto
  extra_files:
    - glob: dist/release/krew/mountsight.yaml
