// Package all registers every provider. Import it for that effect.
//
// The build tag "clouds" narrows it to those with a tag of their own:
//
//	go build -tags=clouds,cloud_aws,cloud_gce
package all
