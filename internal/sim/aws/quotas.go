package aws

// RaiseQuotas makes room for that many more load balancers, as AWS does on request.
func (s *Server) RaiseQuotas(services int) {
	s.With(func(state *State) {
		state.Quotas.Classics += services
		state.Quotas.Balancers += services
		state.Quotas.RulesPerGroup += services
	})
}
