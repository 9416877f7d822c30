package main

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/txtar"
)

// compare returns the incompatible and the compatible changes since a listing.
func compare(listing []byte, current *module) (broken, added []string, err error) {
	old := baseline{sources: txtar.Parse(listing).Files, checked: map[string]*types.Package{}, others: current}
	if len(old.sources) == 0 {
		return nil, nil, errors.New("no package is listed")
	}
	var before apidiff.Module
	for _, source := range old.sources {
		p, err := old.Import(source.Name)
		if err != nil {
			return nil, nil, err
		}
		before.Packages = append(before.Packages, p)
	}
	for _, change := range apidiff.ModuleChanges(&before, &apidiff.Module{Packages: current.public}).Changes {
		if change.Compatible {
			added = append(added, change.Message)
		} else {
			broken = append(broken, change.Message)
		}
	}
	slices.Sort(broken)
	slices.Sort(added)
	return broken, added, nil
}

// baseline type-checks a listing's packages, against today's dependencies.
type baseline struct {
	sources []txtar.File
	checked map[string]*types.Package
	others  types.Importer
}

func (b baseline) Import(path string) (*types.Package, error) {
	if p := b.checked[path]; p != nil {
		return p, nil
	}
	i := slices.IndexFunc(b.sources, func(f txtar.File) bool { return f.Name == path })
	if i < 0 {
		return b.others.Import(path)
	}
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, path, b.sources[i].Data, 0)
	if err != nil {
		return nil, err
	}
	for _, declaration := range file.Decls {
		if function, ok := declaration.(*ast.FuncDecl); ok {
			function.Body = &ast.BlockStmt{} // a generic function must have one
		}
	}
	config := types.Config{Importer: b, IgnoreFuncBodies: true}
	b.checked[path], err = config.Check(path, positions, []*ast.File{file}, nil)
	return b.checked[path], err
}
