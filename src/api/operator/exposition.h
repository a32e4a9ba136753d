/* exposition.h: writes Prometheus's text format, one family of samples after another. */
#pragma once

#include "base/buf.h"
#include "base/histogram.h"

#define EXPOSITION_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Name, value, name, value, ... The values may be any text. */
#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct exposition {
    struct buf text;
    const char *family; /* the one that samples now go to */
};

/* Starts a family. Its name gives its type: *_total counts, *_duration_seconds is a histogram. */
void expose_family(struct exposition *out, const char *name, const char *help);
/* `labels` may be NULL. */
void expose_sample(struct exposition *out, const char *const *labels, double value);
void expose_histogram(struct exposition *out, const char *const *labels,
                      const struct histogram *histogram);
/* A family of one sample. */
void expose_value(struct exposition *out, const char *name, const char *help, double value);
