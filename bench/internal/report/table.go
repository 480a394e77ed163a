// Package report writes the benchmarks' tables, JSON and charts.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strconv"

	"github.com/olekukonko/tablewriter"
)

// Table writes a Markdown table, padded to be legible in a terminal too. The first
// column is aligned left and the others right.
func Table(w io.Writer, title string, header []string, rows [][]string) {
	fmt.Fprintf(w, "### %s\n\n", title)
	t := tablewriter.NewWriter(w)
	t.SetAutoFormatHeaders(false)
	t.SetAutoWrapText(false)
	t.SetBorders(tablewriter.Border{Left: true, Right: true})
	t.SetCenterSeparator("|")
	alignment := []int{tablewriter.ALIGN_LEFT}
	for range header[1:] {
		alignment = append(alignment, tablewriter.ALIGN_RIGHT)
	}
	t.SetColumnAlignment(alignment)
	t.SetHeader(header)
	t.AppendBulk(rows)
	t.Render()
	fmt.Fprintln(w)
}

// Number formats x to three significant digits, without an exponent.
func Number(x float64) string {
	if x == 0 || math.IsInf(x, 0) || math.IsNaN(x) {
		return fmt.Sprint(x)
	}
	return strconv.FormatFloat(x, 'f', max(0, 2-int(math.Floor(math.Log10(math.Abs(x))))), 64)
}

// Count formats x with a suffix for thousands or millions.
func Count(x float64) string {
	switch {
	case x >= 1e6:
		return Number(x/1e6) + "M"
	case x >= 1e3:
		return Number(x/1e3) + "k"
	}
	return Number(x)
}

// Save writes a file, and makes its directory if need be.
func Save(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o644)
}

// SaveJSON writes a JSON array with one element on each line.
func SaveJSON[T any](path string, items []T) error {
	content := []byte("[")
	for i, item := range items {
		line, err := json.Marshal(item)
		if err != nil {
			return fmt.Errorf("encode %s: %w", path, err)
		}
		if i > 0 {
			content = append(content, ',')
		}
		content = append(append(content, '\n'), line...)
	}
	return Save(path, append(content, "\n]\n"...))
}

// LoadJSON reads what SaveJSON wrote.
func LoadJSON[T any](path string) (items []T, err error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(content, &items); err != nil {
		return nil, fmt.Errorf("decode %s: %w", path, err)
	}
	return items, nil
}
