package bench

import (
	"fmt"
	"math"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cloudkeel/cloudkeel/internal/lab"
	"github.com/cloudkeel/cloudkeel/internal/sim"
)

// meter delays a simulator's calls and follows them, without copying its log.
type meter struct {
	kit   *sim.Kit
	calls atomic.Int64
	last  atomic.Int64 // when the latest call came, in Unix nanoseconds
	began time.Time
}

func newMeter(kit *sim.Kit, latency time.Duration) *meter {
	m := &meter{kit: kit}
	kit.Inject(func(sim.Call) sim.Fault {
		m.calls.Add(1)
		m.last.Store(time.Now().UnixNano())
		return sim.None
	})
	kit.Inject(sim.Latency(latency))
	return m
}

func (m *meter) reset() {
	m.kit.Reset()
	m.calls.Store(0)
	m.began = time.Now()
	m.last.Store(m.began.UnixNano())
}

func (m *meter) idle() time.Duration { return time.Since(time.Unix(0, m.last.Load())) }

// read returns the costs since the last reset, of work that ended at the given time.
func (m *meter) read(manager *lab.Manager, ended time.Time) (result Result, err error) {
	calls := m.kit.Calls()
	writes := len(calls.Writes())
	result = Result{
		Seconds: math.Round(ended.Sub(m.began).Seconds()*100) / 100,
		Reads:   float64(len(calls) - writes), Writes: float64(writes), Operations: map[string]int{},
	}
	for _, call := range calls {
		result.Operations[call.Operation]++
	}
	result.PeakMiB, err = peakMiB(manager.PID())
	return result, err
}

// peakMiB does not use the exit status's figure, which starts at the parent's.
func peakMiB(pid int) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, fmt.Errorf("measuring memory, which takes Linux: %w", err)
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kiB float64
	if _, err := fmt.Sscan(peak, &kiB); err != nil {
		return 0, fmt.Errorf("process %d reports no peak memory: %w", pid, err)
	}
	return math.Round(kiB / 1024), nil
}
