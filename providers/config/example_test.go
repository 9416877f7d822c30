package config_test

import (
	"fmt"

	"github.com/cloudkeel/cloudkeel/providers/config"
)

func ExampleFile_DecodeINI() {
	var cfg struct {
		Global struct {
			AuthURL string `config:"auth-url"`
			Region  string
		}
	}
	file := config.File{Name: "cloud.conf", Text: "[Global]\nauth-url = https://example.com\nregoin = east\n"}
	warnings, err := file.DecodeINI(&cfg)
	fmt.Println(cfg.Global.AuthURL, err)
	fmt.Println(warnings[0])
	// Output:
	// https://example.com <nil>
	// cloud.conf:3: Global.regoin: unknown, so ignored; the nearest known name is Region
}

type regional struct{ Region string }

func (r regional) Validate() error {
	if r.Region != "east" && r.Region != "west" {
		return config.Invalid("Region", "want east or west")
	}
	return nil
}

func ExampleInvalid() {
	_, err := config.File{Name: "cloud.yaml", Text: "# Production\nregion: north\n"}.DecodeYAML(&regional{})
	fmt.Println(err)
	// Output: cloud.yaml:2: Region: want east or west
}
