// Small programs for compiler_passes.ipynb. Each takes n numbers (8 or more), may change them, and returns one.
// After a change here, make programs.ll again:
//   clang -S -emit-llvm -O1 -Xclang -disable-llvm-passes -Xclang -disable-lifetime-markers -fno-strict-aliasing
//     -fno-ident programs.c -o - | sed -E '/^target /d; s/ "[^"]*"="[^"]*"//g' > programs.ll
// That is one line. It optimises nothing, and sed takes out what names the processor. The present file is clang 14's.

typedef unsigned u;
#define PROGRAM(name) u name(u *a, u n)
#define HELPER static __attribute__((always_inline))
#define EACH(i, from, to) for (u i = (from); i < (to); i++)

HELPER u smaller(u x, u y) { return x < y ? x : y; }
HELPER u larger(u x, u y) { return x > y ? x : y; }
HELPER u distance(u x, u y) { return larger(x, y) - smaller(x, y); }
HELPER u rotate(u x, u by) { return x << by | x >> (32 - by); }
HELPER void swap(u *x, u *y) { u kept = *x; *x = *y; *y = kept; }
HELPER u gcd(u x, u y) { while (y) { u rest = x % y; x = y; y = rest; } return x; }

PROGRAM(adler_checksum) {
  u low = 1, high = 0, prime = 65521;
  EACH(i, 0, n) { low = (low + (a[i] & 255)) % prime; high = (high + low) % prime; }
  return high << 16 | low;
}

PROGRAM(best_trade) {
  u cheapest = a[0], gain = 0;
  EACH(i, 1, n) { cheapest = smaller(cheapest, a[i]); gain = larger(gain, a[i] - cheapest); }
  return gain;
}

PROGRAM(binary_search) {
  u low = 0, high = n, wanted = a[n / 3];
  while (low < high) {
    u middle = low + (high - low) / 2;
    if (a[middle] == wanted) return middle;
    if (a[middle] < wanted) low = middle + 1; else high = middle;
  }
  return n;
}

PROGRAM(blur) {
  u before = a[0];
  EACH(i, 1, n - 1) { u here = a[i]; a[i] = (before + 2 * a[i] + a[i + 1]) / 4; before = here; }
  return a[n / 2];
}

PROGRAM(bubble_sort) {
  u swaps = 0;
  for (int sorted = 0; !sorted;) {
    sorted = 1;
    EACH(i, 1, n) if (a[i - 1] > a[i]) { swap(&a[i - 1], &a[i]); sorted = 0; swaps++; }
  }
  return swaps;
}

PROGRAM(clamp) {
  u low = 100, high = 900, changed = 0;
  EACH(i, 0, n) { u value = smaller(larger(a[i], low), high); if (value != a[i]) changed++; a[i] = value; }
  return changed;
}

PROGRAM(closest_pair) {
  u best = ~0u;
  EACH(i, 0, n) EACH(j, i + 1, n) best = smaller(best, distance(a[i], a[j]));
  return best;
}

PROGRAM(coin_change) {
  u ways[64] = {1};
  EACH(i, 0, n) EACH(sum, a[i] % 16 + 1, 64) ways[sum] += ways[sum - (a[i] % 16 + 1)];
  return ways[63];
}

PROGRAM(collatz) {
  u steps = 0;
  for (u x = a[0] % 1000 + 1; x != 1; steps++) { if (x % 2 == 0) x = x / 2; else x = 3 * x + 1; }
  return steps;
}

PROGRAM(common_divisor) {
  u divisor = 0;
  EACH(i, 0, n) { divisor = gcd(divisor, a[i]); if (divisor == 1) break; }
  return divisor;
}

PROGRAM(count_bits) {
  u count = 0;
  EACH(i, 0, n) for (u x = a[i]; x; x = x >> 1) if (x & 1) count++;
  return count;
}

PROGRAM(crc32) {
  u crc = ~0u;
  EACH(i, 0, n) {
    crc ^= a[i] & 255;
    EACH(bit, 0, 8) { if (crc & 1) crc = crc >> 1 ^ 0xEDB88320; else crc = crc >> 1; }
  }
  return ~crc;
}

PROGRAM(days_in_years) {
  u days = 0;
  EACH(i, 0, n) { int leap = (a[i] % 4 == 0 && a[i] % 100 != 0) || a[i] % 400 == 0; days += leap ? 366 : 365; }
  return days;
}

PROGRAM(determinant) {
  u diagonals = 0, size = 2;
  EACH(i, 0, n / 4) { u *m = a + size * size * i; diagonals += m[0] * m[size + 1] - m[1] * m[size]; }
  return diagonals;
}

PROGRAM(edit_distance) {
  u row[5], *left = a, *right = a + 4;
  EACH(j, 0, 5) row[j] = j;
  EACH(i, 1, 5) {
    u corner = row[0];
    row[0] = i;
    EACH(j, 1, 5) {
      u replace = corner + (left[i - 1] % 4 != right[j - 1] % 4);
      corner = row[j];
      row[j] = smaller(replace, smaller(row[j], row[j - 1]) + 1);
    }
  }
  return row[4];
}

PROGRAM(fibonacci) {
  u previous = 0, current = 1;
  EACH(i, 0, a[0] % 40) { u next = previous + current; previous = current; current = next; }
  return previous;
}

PROGRAM(heapify) {
  for (u start = n / 2; start-- > 0;)
    for (u at = start; 2 * at + 1 < n;) {
      u child = 2 * at + 1;
      if (child + 1 < n && a[child + 1] > a[child]) child++;
      if (a[at] >= a[child]) break;
      swap(&a[at], &a[child]);
      at = child;
    }
  return a[0];
}

PROGRAM(histogram) {
  u counts[16], fullest = 0;
  EACH(bin, 0, 16) counts[bin] = 0;
  EACH(i, 0, n) counts[a[i] % 16] = counts[a[i] % 16] + 1;
  EACH(bin, 1, 16) if (counts[bin] > counts[fullest]) fullest = bin;
  return fullest;
}

PROGRAM(horner) {
  u x = 3, value = 0, slope = 0;
  EACH(i, 0, n) { slope = slope * x + value; value = value * x + a[i]; }
  return value ^ slope;
}

PROGRAM(insertion_sort) {
  EACH(i, 1, n) {
    u value = a[i], j = i;
    while (j > 0 && a[j - 1] > value) { a[j] = a[j - 1]; j--; }
    a[j] = value;
  }
  return a[n / 2];
}

PROGRAM(knapsack) {
  u best[33] = {0}, room = 32;
  EACH(i, 0, n / 2) {
    u weight = a[2 * i] % 8 + 1, worth = a[2 * i + 1];
    for (u left = room; left >= weight; left--) best[left] = larger(best[left], best[left - weight] + worth);
  }
  return best[room];
}

PROGRAM(longest_run) {
  u best = 1, run = 1;
  EACH(i, 1, n) { if (a[i] > a[i - 1]) run++; else run = 1; if (run > best) best = run; }
  return best;
}

PROGRAM(luhn) {
  u sum = 0;
  EACH(i, 0, n) {
    u digit = a[n - 1 - i] % 10;
    if (i % 2 == 1) { digit = digit * 2; if (digit > 9) digit -= 9; }
    sum += digit;
  }
  return sum % 10 == 0;
}

PROGRAM(majority) {
  u leader = 0, lead = 0;
  EACH(i, 0, n) { if (lead == 0) { leader = a[i] % 3; lead = 1; } else if (a[i] % 3 == leader) lead++; else lead--; }
  return leader;
}

PROGRAM(matrix_square) {
  u size = 2, product[4];
  EACH(i, 0, size) EACH(j, 0, size) {
    product[i * size + j] = 0;
    EACH(k, 0, size) product[i * size + j] += a[i * size + k] * a[k * size + j];
  }
  return product[0] + product[1] - product[2] + product[3];
}

PROGRAM(mix_hash) {
  u hash = n;
  EACH(i, 0, n) { hash ^= rotate(a[i] * 2654435761u, 15); hash = rotate(hash, 13) * 5 + 7; }
  return hash ^ hash >> 16;
}

PROGRAM(palindrome) {
  for (u i = 0, j = n - 1; i < j; i++, j--) if (a[i] % 2 != a[j] % 2) return 0;
  return 1;
}

PROGRAM(partition) {
  u pivot = a[n - 1], split = 0;
  EACH(i, 0, n - 1) if (a[i] < pivot) swap(&a[i], &a[split++]);
  swap(&a[split], &a[n - 1]);
  return split;
}

PROGRAM(power_modulo) {
  u modulus = 10007, base = a[0] % modulus, result = 1;
  for (u power = a[1]; power > 0; power /= 2) {
    if (power % 2 == 1) result = result * base % modulus;
    base = base * base % modulus;
  }
  return result;
}

PROGRAM(prime_sieve) {
  u crossed[100] = {0}, limit = a[0] % 100, primes = 0;
  EACH(i, 2, limit) if (!crossed[i]) { primes++; for (u j = i * i; j < limit; j += i) crossed[j] = 1; }
  return primes;
}

PROGRAM(reverse_digits) {
  u total = 0;
  EACH(i, 0, n) { u turned = 0; while (a[i] != 0) { turned = turned * 10 + a[i] % 10; a[i] /= 10; } total += turned; }
  return total;
}

PROGRAM(selection_sort) {
  EACH(i, 0, n - 1) {
    u least = i;
    EACH(j, i + 1, n) if (a[j] < a[least]) least = j;
    if (least != i) swap(&a[i], &a[least]);
  }
  return a[n - 1] - a[0];
}

PROGRAM(square_root) {
  u x = a[0] % 100000, guess = x;
  if (x < 2) return x;
  while (guess > x / guess) guess = (guess + x / guess) / 2;
  return guess;
}

PROGRAM(stack_machine) {
  u top = 1, below = 2;
  EACH(i, 0, n) switch (a[i] % 5) {
    case 0: top = top + below; break;
    case 1: top = top * below; break;
    case 2: swap(&top, &below); break;
    case 3: below = top; top = a[i] / 5; break;
    default: top = top - below;
  }
  return top;
}

PROGRAM(trapped_water) {
  u left = 0, right = n - 1, level = 0, water = 0;
  while (left < right) {
    u wall = a[left] < a[right] ? a[left++] : a[right--];
    level = larger(level, wall);
    water += level - wall;
  }
  return water;
}

PROGRAM(variance) {
  struct { u count, sum, squares; } seen = {0, 0, 0};
  EACH(i, 0, n) { seen.count += 1; seen.sum += a[i]; seen.squares += a[i] * a[i]; }
  return seen.squares / seen.count - (seen.sum / seen.count) * (seen.sum / seen.count);
}
