package openstack

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/cloudkeel/cloudkeel/providers/config"
)

// cloudsFile is a clouds.yaml, or the secure.yaml or clouds-public.yaml beside
// it. The SDK's reader would mix OS_* variables in.
type cloudsFile struct {
	Clouds   map[string]cloudEntry `yaml:"clouds"`
	Profiles map[string]cloudEntry `yaml:"public-clouds"`
}

type cloudEntry struct {
	Profile      string `yaml:"profile"`
	OldProfile   string `yaml:"cloud"`
	Region       string `yaml:"region_name"`
	Interface    string `yaml:"interface"`
	EndpointType string `yaml:"endpoint_type"`
	CACert       string `yaml:"cacert"`
	Cert         string `yaml:"cert"`
	Key          string `yaml:"key"`
	Auth         struct {
		URL               string `yaml:"auth_url"`
		Token             string `yaml:"token"`
		Username          string `yaml:"username"`
		UserID            string `yaml:"user_id"`
		Password          string `yaml:"password"`
		ProjectID         string `yaml:"project_id"`
		ProjectName       string `yaml:"project_name"`
		DomainID          string `yaml:"domain_id"`
		DomainName        string `yaml:"domain_name"`
		DefaultDomain     string `yaml:"default_domain"`
		UserDomainID      string `yaml:"user_domain_id"`
		UserDomainName    string `yaml:"user_domain_name"`
		ProjectDomainID   string `yaml:"project_domain_id"`
		ProjectDomainName string `yaml:"project_domain_name"`
		CredentialID      string `yaml:"application_credential_id"`
		CredentialName    string `yaml:"application_credential_name"`
		CredentialSecret  string `yaml:"application_credential_secret"`
	} `yaml:"auth"`
}

var yamlLine = regexp.MustCompile(`line \d+`)

// complete fills the keys that are empty from clouds.yaml, if that is in use.
func (g Global) complete() (Global, error) {
	if !g.UseClouds {
		return g, nil
	}
	entries, err := g.cloudEntries()
	if err != nil {
		return g, err
	}
	for _, entry := range entries {
		g.fill(entry)
	}
	g.UseClouds = false
	if err := g.validate(); err != nil {
		return g, fmt.Errorf("with clouds.yaml applied: %w", err)
	}
	return g, nil
}

// cloudEntries returns the chosen cloud's settings, strongest first.
func (g Global) cloudEntries() ([]cloudEntry, error) {
	dirs := []string{".", "/etc/openstack"}
	if home, err := os.UserHomeDir(); err == nil {
		dirs = slices.Insert(dirs, 1, filepath.Join(home, ".config", "openstack"))
	}
	path := cmp.Or(g.CloudsFile, os.Getenv("OS_CLIENT_CONFIG_FILE"), findFile(dirs, "clouds"))
	if path == "" {
		return nil, config.Invalid("Global.clouds-file", "required, because there is no clouds.yaml in "+strings.Join(dirs, ", "))
	}
	dirs = append([]string{filepath.Dir(path)}, dirs...)
	main, mainErr := readClouds(path)
	secure, secureErr := readClouds(findFile(dirs, "secure"))
	public, publicErr := readClouds(findFile(dirs, "clouds-public"))
	if err := errors.Join(mainErr, secureErr, publicErr); err != nil {
		return nil, err
	}

	names, name := slices.Sorted(maps.Keys(main.Clouds)), cmp.Or(g.Cloud, os.Getenv("OS_CLOUD"))
	if name == "" && len(names) == 1 {
		name = names[0]
	}
	entry, ok := main.Clouds[name]
	if !ok {
		return nil, config.Invalid("Global.cloud", fmt.Sprintf("want one of the clouds in %s: %s", path, strings.Join(names, ", ")))
	}
	return []cloudEntry{secure.Clouds[name], entry, public.Profiles[cmp.Or(entry.Profile, entry.OldProfile)]}, nil
}

func findFile(dirs []string, stem string) string {
	for _, dir := range dirs {
		for _, extension := range []string{".yaml", ".yml"} {
			path := filepath.Join(dir, stem+extension)
			if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
				return path
			}
		}
	}
	return ""
}

func readClouds(path string) (cloudsFile, error) {
	file, err := config.Load(path)
	if err != nil {
		return cloudsFile{}, err
	}
	return parseClouds(file)
}

func parseClouds(file config.File) (parsed cloudsFile, err error) {
	if err := yaml.Unmarshal([]byte(file.Text), &parsed); err != nil {
		// The parser's message can quote a secret.
		return parsed, fmt.Errorf("%s: %s: not a valid clouds file; check the indentation, and quote values that have special characters",
			file.Name, cmp.Or(yamlLine.FindString(err.Error()), "an unknown line"))
	}
	return parsed, nil
}

func (g *Global) fill(e cloudEntry) {
	for key, value := range map[*string]string{
		&g.Region: e.Region, &g.EndpointType: cmp.Or(e.EndpointType, e.Interface),
		&g.CAFile: e.CACert, &g.CertFile: e.Cert, &g.KeyFile: e.Key,
		&g.AuthURL: e.Auth.URL, &g.Token: e.Auth.Token,
		&g.Username: e.Auth.Username, &g.UserID: e.Auth.UserID, &g.Password: e.Auth.Password,
		&g.TenantID: e.Auth.ProjectID, &g.TenantName: e.Auth.ProjectName,
		&g.DomainID: e.Auth.DomainID, &g.DomainName: e.Auth.DomainName,
		&g.UserDomainID: e.Auth.UserDomainID, &g.UserDomainName: e.Auth.UserDomainName,
		&g.TenantDomainID: e.Auth.ProjectDomainID, &g.TenantDomainName: e.Auth.ProjectDomainName,
		&g.ApplicationCredentialID: e.Auth.CredentialID, &g.ApplicationCredentialName: e.Auth.CredentialName,
		&g.ApplicationCredentialSecret: e.Auth.CredentialSecret,
	} {
		*key = cmp.Or(*key, value)
	}
	if g.DomainID == "" && g.DomainName == "" {
		g.DomainID = e.Auth.DefaultDomain
	}
}
