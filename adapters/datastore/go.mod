module github.com/siftkv/sift/adapters/datastore

go 1.26.0

require (
	github.com/ipfs/go-datastore v0.9.2
	github.com/siftkv/sift v0.0.0-20270105093703-cca933512605
)

require (
	github.com/gofrs/flock v0.13.2 // indirect
	github.com/golang/snappy v1.0.0 // indirect
	github.com/google/btree v1.1.3 // indirect
	github.com/google/uuid v1.6.0 // indirect
	github.com/ipfs/go-detect-race v0.0.1 // indirect
	github.com/spaolacci/murmur3 v1.1.0 // indirect
	golang.org/x/sys v0.51.0 // indirect
)

// Only builds within this checkout see this; users get the version required above.
replace github.com/siftkv/sift => ../..
