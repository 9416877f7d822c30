package rackspace

import (
	"errors"
	"net/url"

	"github.com/cloudkeel/cloudkeel/providers/config"
)

const (
	defaultAuthURL     = "https://identity.api.rackspacecloud.com/v2.0/"
	defaultConfigDrive = "/media/configdrive"
)

// Config mirrors the config file.
type Config struct {
	Global   Global
	Metadata Metadata
}

// Global is the [Global] section.
type Global struct {
	// AuthURL defaults to Rackspace's public Identity v2 endpoint.
	AuthURL  string `config:"auth-url"`
	Username string `config:"username"`
	// APIKey is used if it is set, and Password otherwise.
	APIKey   string `config:"api-key"`
	Password string `config:"password"`
	// TenantID, or else TenantName, chooses among the user's accounts.
	TenantID   string `config:"tenant-id"`
	TenantName string `config:"tenant-name"`
	// Region is one such as DFW.
	Region string `config:"region"`
}

// Metadata is the [Metadata] section.
type Metadata struct {
	// ConfigDrive is the drive's mount point or device. The default is
	// /media/configdrive, and then the device labelled config-2.
	ConfigDrive string `config:"config-drive"`
}

// Validate reports every key that is wrong.
func (c Config) Validate() error {
	var errs []error
	check := func(ok bool, key, problem string) {
		if !ok {
			errs = append(errs, config.Invalid("Global."+key, problem))
		}
	}
	g := c.Global
	address, err := url.Parse(g.AuthURL)
	check(g.AuthURL == "" || err == nil && address.Host != "" && address.User == nil && (address.Scheme == "https" || address.Scheme == "http"),
		"auth-url", "want a URL such as "+defaultAuthURL)
	check(g.Username != "", "username", "required; Identity v2 cannot log in by user-id")
	check(g.APIKey != "" || g.Password != "", "api-key", "required, unless password is set")
	check(g.Region != "", "region", "required; write one such as DFW")
	return errors.Join(errs...)
}

// configFile adds the keys that the in-tree provider read and never used.
type configFile struct {
	Global struct {
		Global
		UserID     string `config:"user-id"`
		DomainID   string `config:"domain-id"`
		DomainName string `config:"domain-name"`
	}
	Metadata     Metadata
	LoadBalancer *struct {
		SubnetID          string `config:"subnet-id"`
		CreateMonitor     string `config:"create-monitor"`
		MonitorDelay      string `config:"monitor-delay"`
		MonitorTimeout    string `config:"monitor-timeout"`
		MonitorMaxRetries string `config:"monitor-max-retries"`
	}
}

func (f configFile) config() Config { return Config{Global: f.Global.Global, Metadata: f.Metadata} }

func (f configFile) Validate() error { return f.config().Validate() }

func decode(file config.File) (Config, []string, error) {
	if file == (config.File{}) {
		return Config{}, nil, errors.New("a cloud config is required; pass --cloud-config")
	}
	var f configFile
	warnings, err := file.DecodeINI(&f)
	if f.LoadBalancer != nil {
		warnings = append(warnings, file.Name+": [LoadBalancer] has no effect, because this provider has no load balancers")
	}
	return f.config(), warnings, err
}
