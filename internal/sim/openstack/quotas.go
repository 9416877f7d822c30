package openstack

// RaiseQuotas widens the public subnet, before any of its addresses is taken, to
// hold thousands of load balancers and servers.
func (s *Server) RaiseQuotas(int) {
	s.With(func(state *State) { must(state.Subnets, PublicSubnet).CIDR = "198.18.0.0/15" })
}
