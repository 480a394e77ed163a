package space

import (
	"testing"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

var boundlessHistory = sift.Options{NoSync: true, HistoryBytes: 1 << 40}

func TestHistoryIsGivenUpBeforeAFullDiskStopsTheStore(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		disk := faultfs.New()
		disk.SetCapacity(4 * mib)
		s := openSimulated(t, disk, boundlessHistory, 500)
		var most int64
		for range 16 { // 8 MiB
			s.fill(1000)
			most = max(most, s.Stats().Disk.HistoryBytes)
		}
		if s.check(); most < mib/2 {
			t.Errorf("history never passed %d bytes", most)
		}
		s.putUntilFull(1000)
		if kept := s.Stats().Disk.HistoryBytes; kept > 0 {
			t.Errorf("a put was refused while history held %d bytes", kept)
		}
	})
}

func TestHistoryIsGivenUpForALargePutOnlyIfThatCanFit(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		disk := faultfs.New()
		s := openSimulated(t, disk, boundlessHistory, 500)
		for range 16 { // 8 MiB
			s.fill(1000)
			ok(t, s.Compact(t.Context(), sift.Range{}))
		}
		disk.SetCapacity(disk.UsedBytes() + 6*mib)
		s.fill(1)
		kept := s.Stats().Disk.HistoryBytes
		if err := s.Put([]byte("large"), make([]byte, 32*mib)); !refused(err) || s.Stats().Disk.HistoryBytes < kept {
			t.Errorf("a put larger than the disk got %v, and left %d bytes of history of %d", err, s.Stats().Disk.HistoryBytes, kept)
		}
		ok(t, s.Put([]byte("large"), make([]byte, 5*mib)), s.Delete([]byte("large")))
		s.check()
	})
}

func TestAStoreThatOpensOnAFullDiskSpendsItsHistory(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		disk := faultfs.New()
		s := openSimulated(t, disk, boundlessHistory, 500)
		for range 8 {
			s.fill(1000)
			ok(t, s.Compact(t.Context(), sift.Range{}))
		}
		s.fill(100)
		squeeze(s.crash(disk))
		s.start()
		s.fill(1000)
		s.check()
		ok(t, s.Verify(t.Context()))
	})
}
