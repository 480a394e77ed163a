package base

import "testing"

func TestOnlyAStoresNumberedFilesParse(t *testing.T) {
	for name, want := range map[string]bool{
		"sift-000012.sst": true, "sift-000013.log": true, "sift-000014.manifest": true,
		"sift-000000.partial": true, "sift-1798761600000000.sst": true,
		"sift-12.sst": false, "sift-000012.sst.bak": false, "000012.sst": false, "sift-000012.snapshot": false,
		"sift.lock": false, ReserveName: false,
	} {
		if kind, num, ok := ParseFileName(name); ok != want || ok && kind.Name(num) != name {
			t.Errorf("%s gave %q, %d, %v", name, kind, num, ok)
		}
	}
}
