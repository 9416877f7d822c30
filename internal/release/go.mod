module github.com/cloudkeel/cloudkeel/internal/release

go 1.26.0

require (
	github.com/opencontainers/go-digest v1.0.0
	github.com/opencontainers/image-spec v1.1.1
	golang.org/x/crypto/x509roots/fallback v0.0.0-20261030153154-30a33513ff6d
	golang.org/x/exp v0.0.0-20261121134650-e1094eeca1b5
	golang.org/x/tools v0.53.0
)
