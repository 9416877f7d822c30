package app

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
)

// collectWarnings returns a context whose logger keeps what
// providers.LogWarnings writes, and passes all else on.
func collectWarnings(ctx context.Context) (_ context.Context, warnings func() []string) {
	sink := &warningSink{next: klog.FromContext(ctx), kept: &keptWarnings{}}
	return klog.NewContext(ctx, logr.New(sink)), func() []string {
		sink.kept.Lock()
		defer sink.kept.Unlock()
		return slices.Clone(sink.kept.texts)
	}
}

type keptWarnings struct {
	sync.Mutex
	texts []string
}

type warningSink struct {
	next logr.Logger
	kept *keptWarnings
}

func (*warningSink) Init(logr.RuntimeInfo) {}

func (s *warningSink) Enabled(level int) bool { return level == 0 || s.next.V(level).Enabled() }

func (s *warningSink) Info(level int, message string, values ...any) {
	text, warns := strings.CutPrefix(message, "Warning: ")
	if !warns {
		s.next.V(level).Info(message, values...)
		return
	}
	s.kept.Lock()
	defer s.kept.Unlock()
	s.kept.texts = append(s.kept.texts, text)
}

func (s *warningSink) Error(err error, message string, values ...any) {
	s.next.Error(err, message, values...)
}

func (s *warningSink) WithValues(values ...any) logr.LogSink {
	return &warningSink{s.next.WithValues(values...), s.kept}
}

func (s *warningSink) WithName(name string) logr.LogSink {
	return &warningSink{s.next.WithName(name), s.kept}
}
