package behaviour

import (
	"bytes"
	"context"
	"errors"
	"io"
	"reflect"
	"testing"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/backup"
)

func TestEveryMethodOfAZeroDBOrSnapshotReportsClosed(t *testing.T) {
	t.Parallel()
	arguments := map[reflect.Type]any{
		reflect.TypeFor[context.Context](): t.Context(), reflect.TypeFor[io.Writer](): new(bytes.Buffer),
		reflect.TypeFor[string](): t.TempDir(), reflect.TypeFor[*sift.Batch](): new(sift.Batch),
	}
	check := func(what string, result reflect.Value) {
		if err, _ := result.Interface().(error); result.Type() == reflect.TypeFor[error]() && !errors.Is(err, sift.ErrClosed) {
			t.Errorf("%s gave %v", what, err)
		}
	}
	for _, zero := range []any{new(sift.DB), new(sift.Snapshot)} {
		for method, call := range reflect.ValueOf(zero).Methods() {
			var in []reflect.Value
			for kind := range call.Type().Ins() {
				if argument, given := arguments[kind]; given {
					in = append(in, reflect.ValueOf(argument))
				} else if kind.Kind() == reflect.Func {
					in = append(in, reflect.MakeFunc(kind, nil))
				} else {
					in = append(in, reflect.Zero(kind))
				}
			}
			for _, result := range call.Call(in) {
				if check(method.Name, result); result.Type().CanSeq2() && result.Kind() == reflect.Func {
					for _, err := range result.Seq2() {
						check(method.Name, err)
					}
				}
			}
		}
	}
	repo := backup.Repo{Storage: backup.Dir(t.TempDir())}
	wantError(t, "Save", errorOf(repo.Save(t.Context(), new(sift.DB))), sift.ErrClosed)
	wantError(t, "Follow", repo.Follow(t.Context(), new(sift.DB)), sift.ErrClosed)
}
