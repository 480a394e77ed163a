package sift_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/siftkv/sift"
)

func ExampleBucket() {
	db := fruitStore()
	defer db.Close()

	veg := db.Bucket("veg")
	check(veg.Put([]byte("kale"), []byte("curly")))
	for e, err := range veg.Scan(sift.Range{}) {
		check(err)
		fmt.Printf("%s is %s\n", e.Key, e.Value)
	}
	check(db.Bucket("fruit").DeleteAll())
	printKeys(db)
	// Output:
	// kale is curly
	// leek is green
	// [veg/kale veg/leek]
}

func ExampleBucket_Key() {
	db := fruitStore()
	defer db.Close()

	var batch sift.Batch
	batch.DeleteRange(db.Bucket("fruit").Range())
	batch.Put(db.Bucket("nuts/seeds").Key([]byte("pecan")), nil)
	check(db.Apply(&batch))
	printKeys(db)
	// Output: [nuts%2Fseeds/pecan veg/leek]
}

func ExampleTxn_Bucket() {
	db := fruitStore()
	defer db.Close()

	check(db.Update(context.Background(), func(txn *sift.Txn) error {
		e, err := txn.Bucket("fruit").GetEntry([]byte("plum"))
		if err != nil {
			return err
		}
		return txn.Bucket("basket").PutEntry(e)
	}))
	fmt.Println(db.Has([]byte("basket/plum")))
	// Output: true <nil>
}

func ExampleDB_Buckets() {
	db := fruitStore()
	defer db.Close()

	for name, err := range db.Buckets() {
		check(err)
		size, err := db.Estimate(db.Bucket(name).Range())
		check(err)
		fmt.Println(name, size.Keys)
	}
	// Output:
	// fruit 3
	// veg 1
}

func ExampleDB_Estimate() {
	db := fruitStore()
	defer db.Close()

	size, err := db.Estimate(sift.Prefix([]byte("fruit/")))
	check(err)
	fmt.Println("about", size.Keys, "keys")
	// Output: about 3 keys
}

func ExampleReader() {
	db := fruitStore()
	defer db.Close()

	hasLeek := func(r sift.Reader) bool {
		found, err := r.Has([]byte("leek"))
		check(err)
		return found
	}
	fmt.Println(hasLeek(db), hasLeek(db.Bucket("veg")))
	// Output: false true
}

func ExampleDB_Stat() {
	db := fruitStore()
	defer db.Close()

	info, err := db.Stat([]byte("fruit/lemon"))
	check(err)
	fmt.Println(info.ValueBytes, "bytes; expires:", !info.Expires.IsZero())
	// Output: 6 bytes; expires: false
}

func ExampleDB_List() {
	db := fruitStore()
	defer db.Close()

	for info, err := range db.List(sift.Prefix([]byte("veg/"))) {
		check(err)
		fmt.Printf("%s has %d bytes\n", info.Key, info.ValueBytes)
	}
	// Output: veg/leek has 5 bytes
}

func ExampleDB_OpenValue() {
	db := fruitStore()
	defer db.Close()
	response, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/lemon", nil)
	request.Header.Set("Range", "bytes=3-")

	value, err := db.OpenValue([]byte("fruit/lemon"))
	check(err)
	defer value.Close()
	http.ServeContent(response, request, "lemon.txt", time.Time{}, value)
	fmt.Println(response.Code, response.Body)
	// Output: 206 low
}

func ExampleCursor_Valid() {
	db := fruitStore()
	defer db.Close()

	cursor, err := db.Bucket("fruit").NewCursor(sift.Range{})
	check(err)
	for cursor.Last(); cursor.Valid(); cursor.Prev() {
		fmt.Printf("%s\n", cursor.Key())
	}
	check(cursor.Close())
	// Output:
	// plum
	// lemon
	// apple
}
