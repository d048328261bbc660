version: "2"
run:
  build-tags: [e2e, guest, bench]
linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - forbidigo
    - misspell
    - nilerr
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^exec\.Command.*$
          msg: the agent starts no subprocess
  exclusions:
    presets: [std-error-handling]
    rules:
      # mountsight check is no part of the agent.
      - path: (^test/|_test\.go$|^internal/source/child/)
        linters: [forbidigo]
formatters:
  enable: [gofmt, goimports, golines]
  settings:
    golines:
      max-len: 120
      reformat-tags: false
    goimports:
      local-prefixes: [github.com/mountsight/mountsight]
