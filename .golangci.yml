version: "2"

run:
  build-tags: [chart, faults, moto, mount, openstack]
  timeout: 30m

linters:
  enable:
    - bodyclose
    - depguard
    - errorlint
    - forbidigo
    - gocognit
    - nilerr
    - revive
    - unconvert
    - unparam
  settings:
    gocognit:
      min-complexity: 30
    forbidigo:
      forbid:
        - pattern: ^(k?log\.Fatal.*|os\.Exit|context\.TODO)$
          msg: importable code returns errors and keeps its caller's context
    depguard:
      rules:
        contract:
          files: ["**/providers/driver/*.go", "!$test"]
          deny:
            - {pkg: github.com/cloudkeel/cloudkeel, desc: the contract depends on nothing of ours}
        public-only:
          files: ["**/examples/**", "**/providers/memory/**", "!**/providers/memory/*_test.go", "**/internal/memorytest/**"]
          deny:
            - {pkg: github.com/cloudkeel/cloudkeel/internal, desc: this must be possible from another repository}
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: (main|_test)\.go$
        linters: [forbidigo]
      - path: _test\.go$
        linters: [gocognit]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt]
