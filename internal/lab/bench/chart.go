package bench

import (
	"fmt"
	"html"
	"math"
	"strings"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

// The chart's layout, in pixels. Its axis is logarithmic.
const (
	chartWidth = 860
	labelWidth = 330
	plotWidth  = 440
	topMargin  = 64
	rowHeight  = 17

	leastPower, mostPower = -1, 4 // of ten

	winColour, lossColour = "#0072b2", "#d55e00"
)

// chart draws, as SVG, how many times ccm's cost fits into upstream's, for each
// target that compares the two.
func (r Report) chart() string {
	bars := slicesx.Where(r.verdicts(), func(v verdict) bool { return v.rival == Upstream && v.most > 0 && v.theirs > 0 })
	bottom := topMargin + rowHeight*len(bars)
	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }

	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12" fill="#222">`, chartWidth, bottom+30)
	draw(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	draw(`<text x="10" y="22" font-size="15" font-weight="bold">Upstream's cost divided by ccm's, on simulated clouds</text>`)
	draw(`<text x="10" y="42">Right of 1x, ccm costs less. A black mark is the target, and an orange bar misses it.</text>`)
	for power := leastPower; power <= mostPower; power++ {
		factor := math.Pow10(power)
		draw(`<path d="M%.1f %dV%d" stroke="#ccc"/>`, position(factor), topMargin-4, bottom+4)
		draw(`<text x="%.1f" y="%d" text-anchor="middle">%sx</text>`, position(factor), bottom+18, count(factor))
	}
	for i, v := range bars {
		top, colour := topMargin+rowHeight*i, winColour
		if !v.met() {
			colour = lossColour
		}
		if i == 0 || bars[i-1].name != v.name {
			draw(`<path d="M10 %dH%d" stroke="#eee"/>`, top, chartWidth-10)
			draw(`<text x="10" y="%d">%s</text>`, top+13, html.EscapeString(v.name))
		}
		from, to, goal := position(1), position(v.theirs/v.ours), position(1/v.most)
		draw(`<text x="%d" y="%d" text-anchor="end">%s</text>`, labelWidth-8, top+13, html.EscapeString(v.Cloud))
		draw(`<rect x="%.1f" y="%d" width="%.1f" height="11" fill="%s"/>`, min(from, to), top+3, math.Abs(to-from), colour)
		draw(`<path d="M%.1f %dv15" stroke="#000" stroke-width="2"/>`, goal, top+1)
		draw(`<text x="%.1f" y="%d">%s against %s</text>`, max(from, to, goal)+6, top+13, count(v.ours), strings.TrimSpace(count(v.theirs)+" "+v.unit))
	}
	draw(`</svg>`)
	return svg.String()
}

// position places a factor on the axis, or at its end.
func position(factor float64) float64 {
	power := min(max(math.Log10(factor), leastPower), mostPower)
	return labelWidth + plotWidth*(power-leastPower)/(mostPower-leastPower)
}
