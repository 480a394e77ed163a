// MurmurHash3's constants (x64, 128 bits).
#define MURMUR_C1 0x87c37b91114253d5
#define MURMUR_C2 0x4cf5ad432745937f
#define MURMUR_N1 0x52dce729
#define MURMUR_N2 0x38495ab5
#define MURMUR_F1 0xff51afd7ed558ccd
#define MURMUR_F2 0xc4ceb9fe1a85ec53
