package sim

import (
	"encoding/json"
	"os"
	"path/filepath"

	v1 "k8s.io/api/core/v1"
)

// Recording is a cluster and its cloud as a manager left them.
type Recording struct {
	Nodes    []v1.Node
	Services []v1.Service
	// ConfigMaps are those in which the manager keeps state.
	ConfigMaps []v1.ConfigMap `json:",omitempty"`
	// Cloud is the simulator's dump.
	Cloud json.RawMessage
	// Empty lists the cloud's resources before the manager made any.
	Empty []string
}

// RecordingPath returns where, below a provider's package, the recording of a
// scenario is kept.
func RecordingPath(scenario string) string {
	return filepath.Join("testdata", "takeover-"+scenario+".json")
}

// Save writes the recording.
func (r *Recording) Save(path string) error {
	data, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o644)
}

// LoadRecording reads a recording.
func LoadRecording(path string) (*Recording, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var r Recording
	return &r, json.Unmarshal(data, &r)
}
