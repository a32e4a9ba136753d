#include "api/operator/exposition.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"

void expose_family(struct exposition *out, const char *name, const char *help)
{
    const char *type = text_ends_with(name, "_total")              ? "counter"
                       : text_ends_with(name, "_duration_seconds") ? "histogram"
                                                                   : "gauge";
    buf_format(&out->text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
    out->family = name;
}

static void add_label(struct buf *text, bool first, const char *name, const char *value)
{
    buf_format(text, "%c%s=\"", first ? '{' : ',', name);
    for (; *value; value++) {
        if (strchr("\"\\\n", *value))
            buf_add_u8(text, '\\');
        buf_add_u8(text, *value == '\n' ? 'n' : (uint8_t)*value);
    }
    buf_add_u8(text, '"');
}

static void add_line(struct exposition *out, const char *suffix, const char *const *labels,
                     const char *bound, double value)
{
    size_t used = 0;
    buf_format(&out->text, "%s%s", out->family, suffix);
    for (; labels && labels[used]; used += 2)
        add_label(&out->text, used == 0, labels[used], labels[used + 1]);
    if (bound)
        add_label(&out->text, used == 0, "le", bound);
    buf_format(&out->text, "%s %.15g\n", used || bound ? "}" : "", value);
}

void expose_sample(struct exposition *out, const char *const *labels, double value)
{
    add_line(out, "", labels, NULL, value);
}

void expose_histogram(struct exposition *out, const char *const *labels,
                      const struct histogram *histogram)
{
    uint64_t count = 0;
    for (size_t i = 0; i <= HISTOGRAM_BOUNDS; i++) {
        char bound[24] = "+Inf";
        if (i < HISTOGRAM_BOUNDS)
            TEXT_FORMAT(bound, "%g", (double)histogram_bounds[i] / SECOND_MS);
        count += histogram->counts[i];
        add_line(out, "_bucket", labels, bound, (double)count);
    }
    add_line(out, "_sum", labels, NULL, (double)histogram->total_ms / SECOND_MS);
    add_line(out, "_count", labels, NULL, (double)count);
}

void expose_value(struct exposition *out, const char *name, const char *help, double value)
{
    expose_family(out, name, help);
    expose_sample(out, NULL, value);
}
