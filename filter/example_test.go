package filter_test

import (
	"bytes"
	"fmt"
	"log"

	"github.com/siftkv/sift/filter"
)

func Example() {
	visited, err := filter.New(1_000_000, 0.01)
	if err != nil {
		log.Fatal(err)
	}
	visited.AddString("/about")
	fmt.Println(visited.MayContainString("/about"), visited.MayContainString("/contact"))
	// Output: true false
}

func ExampleBloom_MayContainMany() {
	f, err := filter.New(100, 0.01)
	if err != nil {
		log.Fatal(err)
	}
	f.AddMany(bytes.Fields([]byte("oak ash elm")))
	fmt.Println(f.MayContainMany(nil, bytes.Fields([]byte("ash fir oak"))))
	// Output: [true false true]
}

func ExampleRead() {
	ribbon, err := filter.NewRibbon(bytes.Fields([]byte("oak ash elm")), 0.001)
	if err != nil {
		log.Fatal(err)
	}
	var file bytes.Buffer
	if _, err := ribbon.WriteTo(&file); err != nil {
		log.Fatal(err)
	}

	f, err := filter.Read(&file)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%T %v %v\n", f, f.MayContain([]byte("elm")), f.MayContain([]byte("fir")))
	// Output: *filter.Ribbon true false
}

func ExampleClassic() {
	c, err := filter.NewClassic(100_000, 0.01)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(c.M(), "bits,", c.K(), "hashes")
	// Output: 958528 bits, 7 hashes
}

func ExampleDoorkeeper() {
	door := filter.NewDoorkeeper(10_000)
	for _, path := range []string{"/a", "/b", "/a"} {
		if door.Seen([]byte(path)) {
			fmt.Println("worth caching:", path)
		}
	}
	// Output: worth caching: /a
}

func ExampleSplit() {
	fmt.Printf("%.1f\n", filter.Split(filter.KindBloom, 10, []float64{1e5, 1e6, 1e7}))
	// Output: [20.6 14.7 9.4]
}
