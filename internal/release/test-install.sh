#!/usr/bin/env bash
# Uses the last commit as a stranger would: from a git URL, in a folder outside
# the checkout. Run it with `make test-install`.
set -euo pipefail
checkout=$PWD cloud=$1 released=$2
module=$(go list -m) commit=$(git rev-parse HEAD)
export KUBEBUILDER_ASSETS=${KUBEBUILDER_ASSETS:-$checkout/bin}

outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT
cd "$outside"
git init --quiet --bare --initial-branch=main origin.git
git -C origin.git fetch --quiet --update-shallow "$checkout" HEAD:main
export GOPRIVATE=$module GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=url.file://$outside/origin.git.insteadOf GIT_CONFIG_VALUE_0=https://$module
# A made-up tag would stay in the module cache; the commit's own version is true.
version=$(go list -m -f '{{.Version}}' "$module@$commit")

echo "== go install $module/ccm@$version"
GOBIN=$outside go install "$module/ccm@$version"
./ccm version | grep -Fx "cloudkeel $version"

echo "== go get $module/providers/aws@$version"
mkdir vendor-module
cp "$checkout/examples/library/main.go" vendor-module
(
  cd vendor-module
  go mod init example.com/vendor-module
  go get "$module/providers/aws@$version"
  go build -o library .
  ./library -help
  if go version -m library | grep -E 'Azure|google.golang.org/api|gophercloud|govmomi'; then
    echo "The program has another cloud's SDK in it." >&2
    exit 1
  fi
)

echo "== The example provider, copied out as docs/writing-a-provider.md says"
cp -r "$checkout/examples/new-provider" acme
(
  cd acme
  go mod edit -dropreplace "$module" -droprequire "$module"
  go mod tidy
  go test
)

(cd "$(dirname "$released")" && sha256sum --check SHA256SUMS)
for binary in "$outside/ccm" "$released"; do
  echo "== $binary manages a cluster"
  "$checkout/bin/lab" -cloud="$cloud" -ccm="$binary" demo
done
