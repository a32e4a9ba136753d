/* units.h: sizes and durations as people write and read them. */
#pragma once

#include <stdint.h>

#include "base/err.h"

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)
#define TIB (UINT64_C(1) << 40)

/* Parses a size such as "4096", "512M", "1.5G" or "4 GiB", in powers of 1024, up to INT64_MAX. */
int size_parse(const char *text, uint64_t *bytes, struct err *e);
/* Parses a duration such as "500ms", "30s", "1.5h", "1h30m", "7d" or "0". */
int duration_parse(const char *text, int64_t *ms, struct err *e);

#define UNITS_TEXT_SIZE 24
/* Writes a size such as "1.5 MiB". Returns `out`. */
const char *size_format(char out[static UNITS_TEXT_SIZE], uint64_t bytes);
