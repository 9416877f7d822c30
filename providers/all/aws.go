// Package all registers every provider, one to a file. Import it for that effect.
package all

import _ "github.com/cloudkeel/cloudkeel/providers/aws" // registers "aws"
