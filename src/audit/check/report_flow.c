/*
 * Three columns: values, stores, readers. Values keep the report's order, worst first. Every other
 * box sits as near as it can to the middle of the values that reach it, which keeps lines short.
 */
#include "audit/check/report_flow.h"

#include <string.h>
#include <sys/param.h>

#include "audit/print.h"
#include "base/text.h"

enum {
    WIDTH = 1080,
    ROW = 38,
    BOX_HEIGHT = 28,
    BOX_WIDTH = 272,
    STORES_X = (WIDTH - BOX_WIDTH) / 2,
    READERS_X = WIDTH - BOX_WIDTH - 1,
    VALUES_X = 10,
    HEADING = 44,
    LABEL_COLUMNS = 32,
    SMALL_LABEL_COLUMNS = 38,
    MOST_DRAWN = 200,
    MOST_PLACES = 6, /* for one value, in one column */
};

#define NOT_SAID "not stated"

static const char *const readers_by_use[USE_COUNT] = {
    "locates a path, URL or key",    "authorizes a request",       "verifies data later",
    "decides (billing, scheduling)", "operator's logs and charts", "shown to the same tenant",
};

struct box {
    char *label;
    int y, y_sum, links;
};

struct flow_column {
    struct box boxes[MOST_DRAWN * MOST_PLACES];
    size_t count;
};

struct links {
    const struct box *to[MOST_PLACES];
    size_t count;
};

struct value {
    const struct finding *finding;
    int y;
    struct links stores, readers;
};

struct drawing {
    struct value values[MOST_DRAWN];
    size_t count, from_guest;
    struct flow_column stores, readers;
    int height;
    bool failed;
};

static void drawing_free(struct drawing *d)
{
    for (size_t i = 0; i < d->stores.count; i++)
        free(d->stores.boxes[i].label);
    for (size_t i = 0; i < d->readers.count; i++)
        free(d->readers.boxes[i].label);
    free(d);
}
DEFINE_DROP(struct drawing *, drawing_free)

const char *finding_class(const struct finding *finding)
{
    return finding->accepted ? "accepted" : severity_name(finding->severity);
}

static bool link_box(struct flow_column *column, struct links *links, int y, const char *label,
                     size_t length)
{
    if (links->count == MOST_PLACES)
        return true;
    struct box *box = column->boxes, *end = box + column->count;
    while (box < end && (strncmp(box->label, label, length) != 0 || box->label[length]))
        box++;
    if (box == end && !(box->label = strndup(label, length)))
        return false;
    column->count += box == end;
    box->y_sum += y;
    box->links++;
    links->to[links->count++] = box;
    return true;
}

static const char *skip_conjunction(const char *text)
{
    static const char *const words[] = {"and ", "or ", "then "};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (text_after(text, words[i]))
            return text + strlen(words[i]);
    }
    return text;
}

static bool link_places(struct flow_column *column, struct links *links, int y, const char *list)
{
    for (const char *comma; (comma = strstr(list, ", ")); list = skip_conjunction(comma + 2)) {
        if (!link_box(column, links, y, list, (size_t)(comma - list)))
            return false;
    }
    return link_box(column, links, y, list, strlen(list));
}

static void add_value(struct drawing *d, const struct finding *finding)
{
    const struct ledger_field *field = finding->field;
    struct value *value = &d->values[d->count++];
    int y = value->y = d->height;
    value->finding = finding;
    d->height += ROW;
    d->failed |=
        !link_places(&d->stores, &value->stores, y, field->stored_in ? field->stored_in : NOT_SAID);
    if (field->read_by || !field->uses) {
        const char *list = field->read_by ? field->read_by : NOT_SAID;
        d->failed |= !link_places(&d->readers, &value->readers, y, list);
        return;
    }
    for (enum use use = 0; use < USE_COUNT; use++) {
        const char *label = readers_by_use[use];
        if (field->uses & USE_BIT(use))
            d->failed |= !link_box(&d->readers, &value->readers, y, label, strlen(label));
    }
}

static bool made_by_host(const struct ledger_field *field)
{
    bool guarded = field->guard == GUARD_DERIVED ||
                   (field->guard == GUARD_SIGNED && field->key_in_guest == ANSWER_NO);
    return guarded && field->value_from_guest != ANSWER_YES;
}

static int by_wanted_height(const void *left, const void *right)
{
    const struct box *a = *(struct box *const *)left, *b = *(struct box *const *)right;
    return a->y != b->y ? a->y - b->y : (a > b) - (a < b);
}

static void place_boxes(struct flow_column *column, int height, int step)
{
    struct box *order[COUNT_OF(column->boxes)];
    for (size_t i = 0; i < column->count; i++) {
        order[i] = &column->boxes[i];
        order[i]->y = order[i]->y_sum / order[i]->links;
    }
    qsort(order, column->count, sizeof *order, by_wanted_height);
    int lowest_free = HEADING;
    for (size_t i = 0; i < column->count; i++) {
        int leaves_room = height - ROW - (int)(column->count - i - 1) * step;
        order[i]->y = MAX(lowest_free, MIN(order[i]->y, leaves_room));
        lowest_free = order[i]->y + step;
    }
}

static void lay_out(struct drawing *d, const struct report *report)
{
    size_t drawn = MIN(report->ledger->count, MOST_DRAWN);
    for (int by_host = 0; by_host < 2; by_host++) {
        d->from_guest = d->count;
        for (size_t i = 0; i < drawn; i++) {
            if (made_by_host(report->ranked[i].field) != by_host)
                continue;
            if (d->count == d->from_guest)
                d->height += HEADING + (d->count ? ROW / 2 : 0);
            add_value(d, &report->ranked[i]);
        }
    }
    d->height = MAX(d->height, HEADING + (int)MAX(d->stores.count, d->readers.count) * ROW);
    place_boxes(&d->stores, d->height, ROW);
    /* Readers are few and many lines meet at each, so they take what room there is. */
    int share = (d->height - HEADING) / (int)MAX(d->readers.count, 1);
    place_boxes(&d->readers, d->height, MIN(share, 2 * ROW));
}

static void draw_text(struct buf *out, const char *class, int x, int y, const char *text,
                      size_t length, const char *ending)
{
    buf_format(out, "<text class=\"%s\" x=\"%d\" y=\"%d\">", class, x, y);
    print_html(out, text, length);
    buf_format(out, "%s</text>", ending);
}

/* A label that is too long gets smaller letters, then a second line, and is then truncated. */
static void draw_label(struct buf *out, int x, int y, const char *label)
{
    size_t first = bytes_that_fit(label, SMALL_LABEL_COLUMNS);
    if (!label[first]) {
        bool fits = !label[bytes_that_fit(label, LABEL_COLUMNS)];
        draw_text(out, fits ? "label" : "small", x, y + 18, label, first, "");
        return;
    }
    for (size_t i = first; i > first / 2; i--) {
        if (strchr(" ./_", label[i - 1])) {
            first = i;
            break;
        }
    }
    const char *rest = label + first;
    size_t second = bytes_that_fit(rest, SMALL_LABEL_COLUMNS - 1);
    draw_text(out, "small", x, y + 12, label, first, "");
    draw_text(out, "small", x, y + 23, rest, second, rest[second] ? "…" : "");
}

static void draw_box(struct buf *out, const char *class, int x, int y, int width, const char *label)
{
    buf_format(out, "<g class=\"%s\"><title>", class);
    print_html(out, label, strlen(label));
    buf_format(out, "</title><rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" rx=\"6\"/>", x, y,
               width, BOX_HEIGHT);
    draw_label(out, x + 10, y, label);
    buf_add_text(out, "</g>\n");
}

static void draw_line(struct buf *out, int from_x, int from_y, int to_x, int to_y)
{
    int middle = (from_x + to_x) / 2;
    from_y += BOX_HEIGHT / 2;
    to_y += BOX_HEIGHT / 2;
    buf_format(out, "<path d=\"M%d %dC%d %d %d %d %d %d\"/>", from_x, from_y, middle, from_y,
               middle, to_y, to_x, to_y);
}

static void draw_value(struct buf *out, const struct value *value, const struct ledger *ledger)
{
    const struct ledger_field *field = value->finding->field;
    buf_format(out, "<a class=\"flow %s%s\" href=\"#field-%td\">", finding_class(value->finding),
               made_by_host(field) ? " host" : "", field - ledger->fields);
    for (size_t i = 0; i < value->stores.count; i++) {
        int store_y = value->stores.to[i]->y;
        draw_line(out, VALUES_X + BOX_WIDTH, value->y, STORES_X, store_y);
        for (size_t j = 0; j < value->readers.count; j++)
            draw_line(out, STORES_X + BOX_WIDTH, store_y, READERS_X, value->readers.to[j]->y);
    }
    draw_box(out, "value", VALUES_X, value->y, BOX_WIDTH, field->name);
    buf_add_text(out, "</a>\n");
}

static void draw_heading(struct buf *out, int x, int first_y, const char *text)
{
    buf_format(out, "<text class=\"heading\" x=\"%d\" y=\"%d\">%s</text>\n", x, first_y - 16, text);
}

static void draw_group(struct buf *out, const struct value *values, size_t count, const char *title)
{
    if (count == 0)
        return;
    buf_format(
        out, "<rect class=\"group\" x=\"1\" y=\"%d\" width=\"%d\" height=\"%d\" rx=\"10\"/>\n",
        values->y - HEADING + 6, BOX_WIDTH + 2 * (VALUES_X - 1), (int)count * ROW + HEADING - 6);
    draw_heading(out, VALUES_X + 2, values->y, title);
}

static void draw_column(struct buf *out, const struct flow_column *column, int x, const char *title)
{
    draw_heading(out, x + 2, HEADING, title);
    for (const struct box *box = column->boxes; box < column->boxes + column->count; box++)
        draw_box(out, strcmp(box->label, NOT_SAID) ? "place" : "place unsaid", x, box->y, BOX_WIDTH,
                 box->label);
}

void report_flow(struct buf *out, const struct report *report)
{
    AUTO(drawing_free_drop) struct drawing *d = calloc(1, sizeof *d);
    if (d)
        lay_out(d, report);
    if (!d || d->failed) {
        out->failed = true;
        return;
    }
    buf_format(out,
               "<div class=\"wide\"><svg viewBox=\"0 0 %d %d\" role=\"group\" "
               "aria-label=\"Each value, where it is stored and what reads it\">\n",
               WIDTH, d->height + 2);
    draw_group(out, d->values, d->from_guest, "From the guest");
    draw_group(out, d->values + d->from_guest, d->count - d->from_guest,
               "Made or measured by the host");
    for (size_t i = d->count; i-- > 0;) /* the worst is drawn last, on top */
        draw_value(out, &d->values[i], report->ledger);
    draw_column(out, &d->stores, STORES_X, "Stored in");
    draw_column(out, &d->readers, READERS_X, "Read by");
    buf_add_text(out, "</svg></div>\n");
    if (d->count < report->ledger->count)
        buf_format(out, "<p class=\"quiet\">The drawing shows the worst %d fields.</p>\n",
                   MOST_DRAWN);
}
