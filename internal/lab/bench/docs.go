package bench

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// The files that hold the published figures.
const (
	dataFile  = "performance.json"
	pageFile  = "performance.md"
	chartFile = "performance.svg"
)

// Publish merges the report into the figures in the docs folder, and from those
// draws the chart and the page's tables again.
func (r Report) Publish(docs string) error {
	published, err := Load(filepath.Join(docs, dataFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	all := published.Merge(r)
	page, err := os.ReadFile(filepath.Join(docs, pageFile))
	if err != nil {
		return err
	}
	filled, err := all.fill(string(page))
	if err != nil {
		return err
	}
	return errors.Join(
		all.Save(filepath.Join(docs, dataFile)),
		os.WriteFile(filepath.Join(docs, pageFile), []byte(filled), 0o644),
		os.WriteFile(filepath.Join(docs, chartFile), []byte(all.chart()), 0o644))
}

func (r Report) fill(page string) (string, error) {
	for name, t := range map[string]table{"targets": r.targets(), "figures": r.figures()} {
		begin, end := "<!-- begin "+name+" -->\n", "<!-- end "+name+" -->\n"
		before, rest, _ := strings.Cut(page, begin)
		_, after, found := strings.Cut(rest, end)
		if !found {
			return "", fmt.Errorf("%s needs the lines %q and %q", pageFile, begin, end)
		}
		page = before + begin + t.markdown() + end + after
	}
	return page, nil
}
