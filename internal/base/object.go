package base

// An object is a small file that is written and read whole: a header, and then one frame with no
// fields of its own. If it is encrypted, it carries the data keys, and its name is the frame's label.
const objectFile FileKind = "object"

// SealObject returns data as an object, which only OpenObject with the same name and user's key opens.
func (ks *Keys) SealObject(name string, data []byte) []byte {
	id := NewIdentity()
	object, cipher := ks.Begin(objectFile, Header{Identity: id})
	start := len(object)
	object = cipher.Seal(append(object, make([]byte, FrameBytes)...), int64(start), []byte(name), data)
	id.SealFrame(int64(start), object[start:][:FrameBytes], object[start+FrameBytes:])
	return object
}

// OpenObject is the inverse of SealObject. Like Open, it teaches ks the data keys.
func (ks *Keys) OpenObject(name string, object []byte) ([]byte, error) {
	h, cipher, err := ks.Open(objectFile, name, object)
	if err != nil {
		return nil, err
	}
	start := int64(cipher.HeaderBytes())
	if int64(len(object)) < start+FrameBytes {
		return nil, Corrupt(name, start, "file is truncated")
	}
	frame, payload := object[start:][:FrameBytes], object[start+FrameBytes:]
	if length, ok := h.Identity.CheckFrame(start, frame); !ok || length != int64(len(payload)) || !h.Identity.CheckPayload(start, frame, payload) {
		return nil, Corrupt(name, start, "frame checksum mismatch")
	}
	data, ok := cipher.Open(nil, start, []byte(name), payload)
	if !ok {
		return nil, Corrupt(name, start, Altered)
	}
	return data, nil
}
