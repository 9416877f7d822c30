package vsphere

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"io"
	"net/netip"

	"go.yaml.in/yaml/v3"
)

// largestNetworkConfig bounds what a VM's owner can make us unpack.
const largestNetworkConfig = 1 << 20

// No cause is given, since a parser's message can quote the metadata.
var errBadMetadata = errors.New("not cloud-init metadata with a readable network section")

// staticAddresses returns the addresses that cloud-init metadata declares, in order.
func staticAddresses(metadata, encoding string) ([]netip.Addr, error) {
	if metadata == "" || encoding != "base64" {
		return nil, nil
	}
	var outer struct {
		Encoding string    `yaml:"network.encoding"`
		Network  yaml.Node `yaml:"network"`
	}
	err := unpackYAML(metadata, false, &outer)
	var network struct {
		Ethernets yaml.Node `yaml:"ethernets"` // a map would lose the order
	}
	switch {
	case err != nil:
	case outer.Encoding == "base64" || outer.Encoding == "b64":
		err = unpackYAML(outer.Network.Value, false, &network)
	case outer.Encoding == "gzip+base64" || outer.Encoding == "gz+b64":
		err = unpackYAML(outer.Network.Value, true, &network)
	default:
		err = outer.Network.Decode(&network)
	}
	var declared []string
	for i := 1; err == nil && i < len(network.Ethernets.Content); i += 2 {
		var ethernet struct {
			Addresses []string `yaml:"addresses"`
		}
		err = network.Ethernets.Content[i].Decode(&ethernet)
		declared = append(declared, ethernet.Addresses...)
	}
	if err != nil {
		return nil, errBadMetadata
	}
	return parseIPs(declared), nil
}

func unpackYAML(encoded string, zipped bool, target any) error {
	text, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return err
	}
	if zipped {
		unzipped, err := gzip.NewReader(bytes.NewReader(text))
		if err != nil {
			return err
		}
		if text, err = io.ReadAll(io.LimitReader(unzipped, largestNetworkConfig)); err != nil {
			return err
		}
	}
	return yaml.Unmarshal(text, target)
}
