/* Tests of arguments. */
__attribute__((unused)) static inline bool despina_within(int64_t number, int64_t least, int64_t most) {
  return number >= least && number <= most;
}

__attribute__((unused)) static inline bool despina_says(const char* given, const char* text) {
  return given && strcmp(given, text) == 0;
}
