package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// module is the code as it is now.
type module struct {
	// Importer finds its packages and their dependencies.
	types.Importer
	public []*types.Package
}

// load reads types from the compiler's output, which the build cache holds.
func load(dir string) (*module, error) {
	cmd := exec.Command("go", "list", "-export", "-deps", "-json=ImportPath,Name,Export,DepOnly,GoFiles", "./...")
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w", err)
	}
	exports := map[string]string{}
	var public []string
	for decoder := json.NewDecoder(bytes.NewReader(output)); decoder.More(); {
		var p struct {
			ImportPath, Name, Export string
			DepOnly                  bool
			GoFiles                  []string
		}
		if err := decoder.Decode(&p); err != nil {
			return nil, err
		}
		exports[p.ImportPath] = p.Export
		if !p.DepOnly && len(p.GoFiles) > 0 && p.Name != "main" && !strings.Contains(p.ImportPath+"/", "/internal/") {
			public = append(public, p.ImportPath)
		}
	}

	m := &module{Importer: importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		if exports[path] == "" {
			return nil, fmt.Errorf("the module no longer uses %s", path)
		}
		return os.Open(exports[path])
	})}
	slices.Sort(public)
	for _, path := range public {
		p, err := m.Import(path)
		if err != nil {
			return nil, err
		}
		m.public = append(m.public, p)
	}
	return m, nil
}
