/* Reads a ledger that a spreadsheet saved: any delimiter, with anything above the header. */
#include <string.h>

#include "audit/ledger/build.h"

enum { MAX_COLUMNS = 1024, MAX_TITLE_ROWS = 100 };

struct cursor {
    const char *at;
    size_t line;
    char delimiter;
};

struct row {
    struct buf cells; /* each ended by a NUL */
    size_t count, line;
};

static void row_free(struct row *row)
{
    buf_free(&row->cells);
}

static const char *first_cell(const struct row *row)
{
    return buf_text(&row->cells);
}

static const char *next_cell(const char *cell)
{
    return cell + strlen(cell) + 1;
}

static int read_quoted(struct cursor *c, struct buf *out, struct err *e)
{
    for (c->at++; *c->at; c->at++) {
        if (*c->at == '"' && *++c->at != '"')
            return 0;
        c->line += *c->at == '\n';
        buf_add(out, c->at, 1);
    }
    return err_set(e, -EINVAL, "a quotation mark is never closed");
}

static int read_cell(struct cursor *c, struct buf *out, struct err *e)
{
    const char ends[] = {c->delimiter, '\n', '\0'};
    size_t first_line = c->line;
    c->at += strspn(c->at, " ");
    if (*c->at == '"' && read_quoted(c, out, e) < 0)
        return err_code(e);
    size_t length = strcspn(c->at, ends);
    /* A stray quotation mark pairs with one in a later row, and would swallow the rows between. */
    if (c->line != first_line && strspn(c->at, " ") < length)
        return err_set(e, -EINVAL, "a quotation mark is not closed before line %zu", c->line);
    buf_add(out, c->at, length);
    buf_add_u8(out, 0);
    c->at += length;
    return buf_check(out, e);
}

static int read_row(struct cursor *c, struct row *row, struct err *e)
{
    buf_truncate(&row->cells, 0);
    row->count = 0;
    row->line = c->line;
    if (*c->at == '#')
        c->at += strcspn(c->at, "\n");
    for (;; c->at++) {
        if (read_cell(c, &row->cells, e) < 0)
            return err_at_line(e, row->line);
        if (++row->count > MAX_COLUMNS)
            return err_set(e, -EFBIG, "line %zu: more than %d columns", row->line, MAX_COLUMNS);
        if (*c->at != c->delimiter)
            break;
    }
    c->at += *c->at == '\n';
    c->line++;
    return 0;
}

static bool is_blank(const char *cell)
{
    return cell[strspn(cell, " \t\n")] == '\0';
}

static size_t count_known_keys(const struct row *row)
{
    unsigned seen = 0;
    const char *cell = first_cell(row);
    for (size_t i = 0; i < row->count; i++, cell = next_cell(cell)) {
        const struct ledger_key *key = ledger_key_find(cell);
        seen |= key ? ledger_key_bit(key) : 0;
    }
    return (size_t)__builtin_popcount(seen);
}

/* The header is the first line that, under some delimiter, names the most keys. */
static size_t find_header(const char *text, struct cursor *header)
{
    AUTO(row_free) struct row row = {0};
    size_t most = 0;
    for (size_t line = 1; *text && line <= MAX_TITLE_ROWS; line++) {
        for (const char *delimiter = ",;\t|"; *delimiter; delimiter++) {
            struct cursor start = {text, line, *delimiter}, c = start;
            struct err ignored;
            size_t known = read_row(&c, &row, &ignored) < 0 ? 0 : count_known_keys(&row);
            if (known > most) {
                most = known;
                *header = start;
            }
        }
        text += strcspn(text, "\n");
        text += *text == '\n';
    }
    return most;
}

bool ledger_looks_like_csv(const char *text)
{
    struct cursor header;
    return find_header(text, &header) >= 2;
}

struct columns {
    const struct ledger_key *key[MAX_COLUMNS]; /* NULL under an empty or unknown heading */
    const char *unknown[MAX_COLUMNS];          /* a heading such as "Owner" */
    size_t count, unknown_count, line;
};

static int read_columns(const struct row *header, struct columns *out, struct err *e)
{
    unsigned seen = 0;
    const char *cell = first_cell(header);
    for (; out->count < header->count; out->count++, cell = next_cell(cell)) {
        if (is_blank(cell))
            continue;
        if (!ledger_key_find(cell) && !ledger_resembles_key(cell)) {
            out->unknown[out->count] = cell;
            out->unknown_count++;
            continue;
        }
        const struct ledger_key *key = ledger_key_require(cell, e);
        if (!key)
            return err_code(e);
        if (seen & ledger_key_bit(key))
            return err_set(e, -EINVAL, "there are two columns for \"%.80s\"", cell);
        seen |= ledger_key_bit(key);
        out->key[out->count] = key;
    }
    if (!(seen & ledger_key_bit(ledger_key_find("name"))))
        return err_set(e, -EINVAL, "the header has no column \"name\"");
    return 0;
}

/* Whether the row is empty, a Markdown header's rule, or a repeat of the header. */
static bool holds_no_field(const struct row *row, const struct row *header)
{
    if (row->cells.length == header->cells.length &&
        memcmp(first_cell(row), first_cell(header), row->cells.length) == 0)
        return true;
    for (size_t i = 0; i < row->cells.length; i++) {
        if (!strchr(" \t\n-:", row->cells.bytes[i]))
            return false;
    }
    return true;
}

static int add_row(const struct row *row, const struct columns *columns, struct ledger *out,
                   struct err *e)
{
    AUTO(ledger_field_free) struct ledger_field field = {.line = row->line};
    const char *cell = first_cell(row);
    for (size_t i = 0; i < row->count; i++, cell = next_cell(cell)) {
        const struct ledger_key *key = columns->key[i];
        bool is_row_number = i == 0 && cell[strspn(cell, "0123456789")] == '\0';
        /* Ignoring a column of answers, such as "Capped", could turn a defect into a pass. */
        if (columns->unknown[i] && !is_row_number && ledger_resembles_answer(cell) &&
            !ledger_key_require(columns->unknown[i], e))
            return err_at_line(e, columns->line);
        if (!key && !columns->unknown[i] && !is_blank(cell) && !is_row_number)
            return err_set(e, -EINVAL,
                           "line %zu: \"%.80s\" is in column %zu, which has no heading; a value "
                           "that holds the delimiter needs quotation marks",
                           row->line, cell, i + 1);
        if (key && ledger_field_set(&field, key, cell, e) < 0)
            return err_at_line(e, row->line);
    }
    return ledger_add(out, &field, e);
}

int ledger_read_csv(const char *text, struct ledger *out, struct err *e)
{
    struct cursor c = {text, 1, ','};
    find_header(text, &c); /* with no header, the first row's errors say what is wrong */
    AUTO(row_free) struct row header = {0};
    AUTO(row_free) struct row row = {0};
    struct columns columns = {.line = c.line};
    if (read_row(&c, &header, e) < 0)
        return err_code(e);
    if (read_columns(&header, &columns, e) < 0)
        return err_at_line(e, header.line);
    out->unread_columns = columns.unknown_count;
    while (*c.at) {
        if (read_row(&c, &row, e) < 0)
            return err_code(e);
        if (!holds_no_field(&row, &header) && add_row(&row, &columns, out, e) < 0)
            return err_code(e);
    }
    return 0;
}
