package all

import _ "github.com/cloudkeel/cloudkeel/internal/sim/azure" // registers "azure"
