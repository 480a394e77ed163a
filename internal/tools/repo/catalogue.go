package repo

import (
	"context"
	"io"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
)

// catalogue is a point's data.
type catalogue struct {
	state  manifest.State // without logs; the point's tails stand for them
	access files.Access
}

func (c *catalogue) fields(edit *[]byte) func(*base.Fields) {
	return func(f *base.Fields) {
		f.Bytes(1, edit)
		c.access.Fields(f)
	}
}

func (c *catalogue) write(w io.Writer) error {
	edit := c.state.Edit()
	edit.Logs = make([]manifest.Log, 2) // No edit has fewer.
	_, err := w.Write(base.AppendFields(nil, c.fields(new(edit.Encode()))))
	return err
}

func decodeCatalogue(data []byte) (*catalogue, error) {
	c := new(catalogue)
	var encoded []byte
	if err := base.ParseFields(data, "a catalogue", c.fields(&encoded)); err != nil {
		return nil, err
	}
	edit, err := manifest.DecodeEdit(encoded)
	if err != nil {
		return nil, err
	}
	var ok bool
	if c.state, ok = c.state.Apply(edit); !ok {
		return nil, base.ErrMalformed
	}
	c.state.Logs = nil
	return c, nil
}

// readPoint also teaches keys all that the point's files need.
func (r Repo) readPoint(ctx context.Context, e entry, keys *base.Keys) (c *catalogue, meta metadata, err error) {
	err = r.read(ctx, e.name(), func(o *object) error {
		if err := o.Unlock(keys); err != nil {
			return err
		}
		data, err := io.ReadAll(o)
		if err != nil {
			return err
		}
		if c, err = decodeCatalogue(data); err == nil && len(files.StoredFiles(c.state)) != len(o.files) {
			err = base.ErrMalformed
		}
		if meta = o.metadata; err != nil {
			return o.Locate(err)
		}
		return nil
	})
	return c, meta, err
}

// fileObjects is the file objects in a repo, by name.
type fileObjects map[string]fileObject

func (r Repo) listFiles(ctx context.Context) (fileObjects, error) {
	present := fileObjects{}
	return present, r.list(ctx, string(file), func(name string) {
		if f, ok := parseFile(name); ok {
			present[name] = f
		}
	})
}

// check returns an error if one of the names is missing.
func (present fileObjects) check(names []string) error {
	for _, name := range names {
		if _, ok := present[name]; !ok {
			return missing(name)
		}
	}
	return nil
}

// checkFiles finds early that a point cannot be restored.
func (r Repo) checkFiles(ctx context.Context, meta metadata) error {
	present, err := r.listFiles(ctx)
	if err != nil {
		return err
	}
	return present.check(meta.needs())
}
