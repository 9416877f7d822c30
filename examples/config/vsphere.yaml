# The Secret holds vc1.example.com.username, vc1.example.com.password and so on.
global:
  secretName: vsphere-credentials
  secretNamespace: kube-system
vcenter:
  east:
    server: vc1.example.com
    datacenters: [east-1, east-2]
  west:
    server: vc2.example.com
labels:
  region: k8s-region
  zone: k8s-zone
nodes:
  internalNetworkSubnetCidr: 192.0.2.0/24
