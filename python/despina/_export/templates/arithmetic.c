/* Python's integer arithmetic. What would raise there, or needs more than 64 bits, is undefined, and so is all that is
   computed from it: the call then gets an error. */
#define DESPINA_UNDEFINED INT64_MIN
#define DESPINA_HELPER __attribute__((unused)) static inline

/* clang-format off */
#define DESPINA_OPERATION(name, is_defined, result) \
  DESPINA_HELPER int64_t despina_##name(int64_t a, int64_t b) { \
    __attribute__((unused)) int64_t c; \
    return a != DESPINA_UNDEFINED && b != DESPINA_UNDEFINED && (is_defined) ? (result) : DESPINA_UNDEFINED; \
  }
DESPINA_OPERATION(add, !__builtin_add_overflow(a, b, &c), c)
DESPINA_OPERATION(sub, !__builtin_sub_overflow(a, b, &c), c)
DESPINA_OPERATION(mul, !__builtin_mul_overflow(a, b, &c), c)
DESPINA_OPERATION(floordiv, b != 0, a / b - (a % b != 0 && (a < 0) != (b < 0)))
DESPINA_OPERATION(mod, b != 0, a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0))
DESPINA_OPERATION(lshift, b >= 0 && b < 63, despina_mul(a, INT64_C(1) << b))
DESPINA_OPERATION(rshift, b >= 0, a >> (b < 63 ? b : 63))
DESPINA_OPERATION(and, true, a & b)
DESPINA_OPERATION(or, true, a | b)
DESPINA_OPERATION(xor, true, a ^ b)
DESPINA_OPERATION(lt, true, a < b)
DESPINA_OPERATION(le, true, a <= b)
DESPINA_OPERATION(gt, true, a > b)
DESPINA_OPERATION(ge, true, a >= b)
DESPINA_OPERATION(eq, true, a == b)
DESPINA_OPERATION(ne, true, a != b)
/* clang-format on */

DESPINA_HELPER int64_t despina_select(int64_t condition, int64_t if_true, int64_t if_false) {
  return condition == DESPINA_UNDEFINED ? condition : condition ? if_true : if_false;
}

DESPINA_HELPER int64_t despina_bit_length(int64_t a) {
  return a == DESPINA_UNDEFINED || a == 0 ? a : 64 - __builtin_clzll((unsigned long long)(a < 0 ? -a : a));
}

DESPINA_HELPER uint64_t despina_bits_of_fp32(double value) {
  const union {
    float real;
    uint32_t bits;
  } both = {(float)value};
  return both.bits;
}

DESPINA_HELPER uint64_t despina_bits_of_fp64(double value) {
  const union {
    double real;
    uint64_t bits;
  } both = {value};
  return both.bits;
}

/* How far a key is from the nearest of some others: by ratios, since sizes differ so. */
DESPINA_HELPER double despina_distance(const double* key, int length, const double* others, int count) {
  double least = 1e300;
  for (int row = 0; row < count; ++row) {
    double product = 1;
    for (int i = 0; i < length; ++i) {
      const double a = fabs(key[i]) + 1, b = fabs(others[row * length + i]) + 1;
      product *= a < b ? b / a : a / b;
    }
    if (product < least) least = product;
  }
  return least;
}

/* Takes the nearest case that is left, unless a launch has begun. A negative distance rules a case out. */
DESPINA_HELPER bool despina_tries_next(int* index, double* distances, int count, int status) {
  if (status != 0 && status != DESPINA_NO_VARIANT && status != DESPINA_NO_CODE) return false;
  *index = -1;
  for (int i = 0; i < count; ++i) {
    if (distances[i] >= 0 && (*index < 0 || distances[i] < distances[*index])) *index = i;
  }
  if (*index >= 0) distances[*index] = -1;
  return *index >= 0;
}
