import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.common.hash.BloomFilter;
import com.google.common.hash.Funnel;
import com.google.common.hash.Funnels;
import java.nio.file.Files;
import java.nio.file.Path;

/**
 * Guava's side of guava_test.go. Its arguments are a directory and then cases, each "n_rate". For each it
 * writes CASE.bin, and prints how many of the first 10n + 1000 keys it finds in Go's CASE.go.bin.
 */
public class Reference {
  static String key(int i) {
    return i == 0 ? "" : "k\u00e9y\u4e16".repeat(i % 7) + i;
  }

  static <T> BloomFilter<T> read(Path path, Funnel<T> funnel) throws Exception {
    try (var in = Files.newInputStream(path)) {
      return BloomFilter.readFrom(new java.io.BufferedInputStream(in), funnel);
    }
  }

  public static void main(String[] args) throws Exception {
    for (String name : java.util.List.of(args).subList(1, args.length)) {
      int n = Integer.parseInt(name.split("_")[0]);
      var own = BloomFilter.create(Funnels.stringFunnel(UTF_8), n, Double.parseDouble(name.split("_")[1]));
      for (int i = 0; i < n; i++) {
        own.put(key(i));
      }
      try (var out = new java.io.BufferedOutputStream(Files.newOutputStream(Path.of(args[0], name + ".bin")))) {
        own.writeTo(out);
      }

      Path fromGo = Path.of(args[0], name + ".go.bin");
      var strings = read(fromGo, Funnels.stringFunnel(UTF_8));
      var bytes = read(fromGo, Funnels.byteArrayFunnel());
      int asStrings = 0, asBytes = 0;
      for (int i = 0; i < 10 * n + 1000; i++) {
        asStrings += strings.mightContain(key(i)) ? 1 : 0;
        asBytes += bytes.mightContain(key(i).getBytes(UTF_8)) ? 1 : 0;
      }
      System.out.println(name + " " + asStrings + " " + asBytes);
    }
  }
}
