//go:build !linux

package blockdev

func namespaceVendorData(string, uint32) string { return "" }
