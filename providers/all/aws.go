//go:build !clouds || cloud_aws

package all

import _ "github.com/cloudkeel/cloudkeel/providers/aws" // registers "aws"
