apiVersion: v2
name: cloudkeel
description: A cloud-controller-manager and CSI driver for AWS, Azure, GCE, OpenStack, Rackspace and vSphere
type: application
version: 0.1.0
home: https://github.com/cloudkeel/cloudkeel
annotations:
  licenses: Apache-2.0
