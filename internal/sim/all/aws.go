// Package all registers every simulator, one to a file.
package all

import _ "github.com/cloudkeel/cloudkeel/internal/sim/aws" // registers "aws"
