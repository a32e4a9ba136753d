#include "audit/scan/matcher.h"

#include <ctype.h>
#include <endian.h>
#include <string.h>
#include <sys/param.h>

#include "base/base64.h"
#include "base/hex.h"

enum {
    LONGEST_NEEDLE = 24,
    SHORTEST_ENCODED = 6,    /* shorter tokens turn up by chance in any base64 */
    SHORTEST_UNBOUNDED = 12, /* shorter tokens turn up by chance inside longer words */
    SHORTEST_SURE_NUMBER = 7,
    DIGEST_PART = 16,
    FILTER_BITS = 21,
    BUCKET_BITS = 16,
};

struct needle {
    uint8_t bytes[LONGEST_NEEDLE];
    int length;
    bool starts_word, ends_word;
    struct match match;
};

/* One spelling of a needle, known by its last characters. */
struct anchor {
    uint64_t key;
    uint32_t needle, next; /* `next` counts from 1 */
    uint8_t encoding;
    uint8_t back;  /* from the anchor to where decoding starts */
    uint8_t phase; /* decoded bytes before the needle */
};

struct anchor_table {
    struct buf anchors;
    uint8_t filter[(1 << FILTER_BITS) / 8];
    uint32_t buckets[1 << BUCKET_BITS];
};

struct matcher {
    struct buf needles;
    struct anchor_table wide, narrow; /* for spellings of at least eight characters, and of four */
};

struct text {
    const uint8_t *bytes;
    size_t length;
    match_visitor *visit;
    void *context;
    bool is_seam; /* two lines that have been joined */
};

/* Setting bit 5 of each byte makes the key blind to letter case. */
static inline uint64_t key_at(const void *bytes, size_t width)
{
    uint64_t key = 0;
    memcpy(&key, bytes, width);
    return key | UINT64_C(0x2020202020202020);
}

static inline uint32_t hash_of(uint64_t key)
{
    return (uint32_t)(key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - FILTER_BITS));
}

struct matcher *matcher_new(void)
{
    return calloc(1, sizeof(struct matcher));
}

void matcher_free(struct matcher *matcher)
{
    if (!matcher)
        return;
    buf_free(&matcher->needles);
    buf_free(&matcher->wide.anchors);
    buf_free(&matcher->narrow.anchors);
    free(matcher);
}

/* Only characters [from, to) of the spelling are the same whatever surrounds the needle. */
static void add_anchor(struct matcher *m, enum token_encoding encoding, const struct buf *spelling,
                       size_t from, size_t to, size_t phase)
{
    size_t width = to - from >= 8 ? 8 : 4;
    struct anchor_table *table = width == 8 ? &m->wide : &m->narrow;
    table->anchors.failed |= spelling->failed;
    if (spelling->failed)
        return;
    struct anchor anchor = {.key = key_at(spelling->bytes + to - width, width),
                            .needle = (uint32_t)(m->needles.length / sizeof(struct needle)),
                            .encoding = (uint8_t)encoding,
                            .back = (uint8_t)(to - width),
                            .phase = (uint8_t)phase};
    buf_add(&table->anchors, &anchor, sizeof anchor);
}

static void add_base64_anchors(struct matcher *m, const struct needle *needle,
                               enum base64_kind kind)
{
    for (size_t phase = 0; phase < 3; phase++) {
        uint8_t shifted[2 + LONGEST_NEEDLE] = {0};
        size_t end = phase + (size_t)needle->length;
        memcpy(shifted + phase, needle->bytes, (size_t)needle->length);
        AUTO_BUF struct buf spelling = {0};
        base64_encode(&spelling, kind, shifted, end);
        add_anchor(m, ENCODING_BASE64, &spelling, (phase * 8 + 5) / 6, end * 8 / 6, phase);
    }
}

static void add_spelling(struct matcher *m, const struct needle *needle,
                         enum token_encoding encoding, const char *byte_format)
{
    AUTO_BUF struct buf spelling = {0};
    for (int i = 0; i < needle->length; i++)
        buf_format(&spelling, byte_format, needle->bytes[i]);
    add_anchor(m, encoding, &spelling, 0, spelling.length, 0);
}

static void add_needle(struct matcher *m, struct needle needle, const void *bytes, size_t length)
{
    needle.length = (int)MIN(length, LONGEST_NEEDLE);
    memcpy(needle.bytes, bytes, (size_t)needle.length);
    add_spelling(m, &needle, ENCODING_PLAIN, "%c");
    if (length >= SHORTEST_ENCODED)
        add_base64_anchors(m, &needle, BASE64_STANDARD);
    if (needle.match.is_raw) { /* letters and digits are spelt alike in both alphabets */
        add_base64_anchors(m, &needle, BASE64_URL);
    } else {
        add_spelling(m, &needle, ENCODING_HEX, "%02x");
        add_spelling(m, &needle, ENCODING_PERCENT, "%%%02x");
    }
    buf_add(&m->needles, &needle, sizeof needle);
}

static void add_digest_part(struct matcher *m, size_t owner, const char *digits, size_t length)
{
    add_needle(m, (struct needle){.match.owner = owner}, digits, length);
    char lower[DIGEST_PART + 1] = {0};
    uint8_t raw[DIGEST_PART / 2];
    for (size_t i = 0; i < length; i++)
        lower[i] = (char)tolower((unsigned char)digits[i]);
    if (hex_decode(raw, length / 2, lower))
        add_needle(m, (struct needle){.match = {.owner = owner, .is_raw = true}}, raw, length / 2);
}

int matcher_add(struct matcher *matcher, const char *token, size_t owner, struct err *e)
{
    size_t length = strlen(token);
    bool is_number = strspn(token, "0123456789.") == length;
    bool is_hex = !is_number && strspn(token, "0123456789abcdefABCDEF") == length;
    if (is_hex && length >= SHORTEST_UNBOUNDED) {
        /* Either end of a digest matches, since hosts truncate digests and split them up. */
        size_t part = MIN(length, DIGEST_PART);
        add_digest_part(matcher, owner, token, part);
        if (length > part)
            add_digest_part(matcher, owner, token + length - part, part);
    } else {
        bool is_word = is_number || length < SHORTEST_UNBOUNDED;
        struct needle needle = {
            .starts_word = is_word,
            /* A longer token is known by its start, which the rest of its digits follow. */
            .ends_word = is_word && !strchr(token, '.') && length <= LONGEST_NEEDLE,
            .match = {.owner = owner, .is_short = is_number && length < SHORTEST_SURE_NUMBER}};
        add_needle(matcher, needle, token, length);
    }
    return buf_check(&matcher->needles, e);
}

static int prepare_table(struct anchor_table *table, struct err *e)
{
    struct anchor *anchors = (struct anchor *)table->anchors.bytes;
    for (uint32_t i = 0; i < table->anchors.length / sizeof *anchors; i++) {
        uint32_t hash = hash_of(anchors[i].key),
                 *bucket = &table->buckets[hash % (1 << BUCKET_BITS)];
        table->filter[hash / 8] |= 1 << hash % 8;
        anchors[i].next = *bucket;
        *bucket = i + 1;
    }
    return buf_check(&table->anchors, e);
}

int matcher_prepare(struct matcher *matcher, struct err *e)
{
    return prepare_table(&matcher->wide, e) < 0 ? err_code(e) : prepare_table(&matcher->narrow, e);
}

/* Each of these gives -1 where there is no such character, digit or byte. */
static int character_at(const struct text *text, ptrdiff_t at)
{
    return at >= 0 && (size_t)at < text->length ? text->bytes[at] : -1;
}

static int hex_digit(int c)
{
    return c < 0 || !isxdigit(c) ? -1 : isdigit(c) ? c - '0' : (c | 0x20) - 'a' + 10;
}

static int base64_digit(int c)
{
    if (c >= 0 && isalnum(c))
        return isupper(c) ? c - 'A' : islower(c) ? c - 'a' + 26 : c - '0' + 52;
    return c == '+' || c == '-' ? 62 : c == '/' || c == '_' ? 63 : -1;
}

static int hex_byte_at(const struct text *text, ptrdiff_t at)
{
    int high = hex_digit(character_at(text, at)), low = hex_digit(character_at(text, at + 1));
    return high < 0 || low < 0 ? -1 : high << 4 | low;
}

/* Returns byte `index`, which is at least -3, of what is encoded from `origin` on. */
static int byte_at(const struct text *text, const struct anchor *anchor, ptrdiff_t origin,
                   int index)
{
    if (anchor->encoding == ENCODING_PLAIN)
        return character_at(text, origin + index);
    if (anchor->encoding == ENCODING_HEX)
        return hex_byte_at(text, origin + 2 * index);
    if (anchor->encoding == ENCODING_PERCENT)
        return character_at(text, origin + 3 * index) == '%'
                   ? hex_byte_at(text, origin + 3 * index + 1)
                   : -1;
    int bit = 8 * (index + anchor->phase + 3);
    int high = base64_digit(character_at(text, origin - 4 + bit / 6));
    int low = base64_digit(character_at(text, origin - 3 + bit / 6));
    return high < 0 || low < 0 ? -1 : (high << 6 | low) >> (4 - bit % 6) & 0xff;
}

static bool is_in_word(int c)
{
    return c >= 0 && isalnum(c);
}

/* "%3A1234" and "\n1234" start a word at the 1; "0.1234" and "a1234" do not. */
static bool starts_word(const struct text *text, const struct anchor *anchor, ptrdiff_t origin)
{
    int first = byte_at(text, anchor, origin, -1), second = byte_at(text, anchor, origin, -2);
    if (first == '.')
        return second < '0' || second > '9';
    return !is_in_word(first) || second == '\\' ||
           (byte_at(text, anchor, origin, -3) == '%' && hex_digit(first) >= 0);
}

static bool needle_is_at(const struct text *text, const struct anchor *anchor,
                         const struct needle *needle, ptrdiff_t origin)
{
    for (int i = 0; i < needle->length; i++) {
        int found = byte_at(text, anchor, origin, i), wanted = needle->bytes[i];
        if (found != wanted &&
            (needle->match.is_raw || found < 0 || tolower(found) != tolower(wanted)))
            return false;
    }
    return (!needle->starts_word || starts_word(text, anchor, origin)) &&
           (!needle->ends_word || !is_in_word(byte_at(text, anchor, origin, needle->length)));
}

static void probe_across(const struct matcher *m, const struct text *text, size_t newline);

/* An anchor whose needle is not around it may have lost the rest to the end of a line. */
static void probe_across_near(const struct matcher *m, const struct text *text, size_t at)
{
    enum { BEFORE = 33, AFTER = 10 };
    size_t from = at - MIN(at, BEFORE);
    const uint8_t *newline = memchr(text->bytes + from, '\n', MIN(at + AFTER, text->length) - from);
    if (newline && !text->is_seam)
        probe_across(m, text, (size_t)(newline - text->bytes));
}

static void try_anchors(const struct matcher *m, const struct anchor_table *table,
                        const struct text *text, size_t at, uint64_t key)
{
    const struct anchor *anchors = (const struct anchor *)table->anchors.bytes;
    const struct needle *needles = (const struct needle *)m->needles.bytes;
    for (uint32_t i = table->buckets[hash_of(key) % (1 << BUCKET_BITS)]; i;
         i = anchors[i - 1].next) {
        const struct anchor *anchor = &anchors[i - 1];
        const struct needle *needle = &needles[anchor->needle];
        if (anchor->key != key)
            continue;
        if (!needle_is_at(text, anchor, needle, (ptrdiff_t)at - anchor->back)) {
            probe_across_near(m, text, at);
            continue;
        }
        struct match match = needle->match;
        match.encoding = anchor->encoding;
        text->visit(text->context, &match);
    }
}

static inline bool is_in_filter(const struct anchor_table *table, uint64_t key)
{
    uint32_t hash = hash_of(key);
    return table->filter[hash / 8] >> hash % 8 & 1;
}

/* This is inlined, so that each width gets a loop of its own with a single load in it. */
static inline __attribute__((always_inline)) void probe(const struct matcher *m,
                                                        const struct anchor_table *table,
                                                        size_t width, const struct text *text,
                                                        size_t from, size_t to)
{
    if (table->anchors.length == 0 || text->length < width)
        return;
    const uint8_t *bytes = text->bytes;
    for (size_t at = from, end = MIN(to, text->length - width + 1); at < end; at++) {
        uint64_t key = key_at(bytes + at, width);
        if (__builtin_expect(is_in_filter(table, key), 0))
            try_anchors(m, table, text, at, key);
    }
}

static void probe_both(const struct matcher *m, const struct text *text, size_t from, size_t to)
{
    probe(m, &m->wide, 8, text, from, to);
    probe(m, &m->narrow, 4, text, from, to);
}

/* Many encoders wrap base64 into lines, which splits a quarter of all tokens in two. */
static void probe_across(const struct matcher *m, const struct text *text, size_t newline)
{
    enum { SIDE = 48 };
    size_t end = newline - (newline && text->bytes[newline - 1] == '\r');
    if (end < SIDE)
        return;
    for (size_t i = end; i-- > end - SIDE;) {
        if (base64_digit(text->bytes[i]) < 0)
            return;
    }
    uint8_t joined[2 * SIDE];
    size_t after = MIN(SIDE, text->length - newline - 1);
    memcpy(joined, text->bytes + end - SIDE, SIDE);
    memcpy(joined + SIDE, text->bytes + newline + 1, after);
    struct text seam = {joined, SIDE + after, text->visit, text->context, true};
    probe_both(m, &seam, SIDE - 8, SIDE + 32);
}

/* Whether the end of this line may split an anchor. Few do, which saves joining the lines. */
static bool may_split_anchor(const struct matcher *m, const struct text *text, size_t newline)
{
    size_t end = newline - (newline && text->bytes[newline - 1] == '\r');
    if (end < 8 || text->length - newline <= 8)
        return true;
    uint64_t before = key_at(text->bytes + end - 8, 8),
             after = key_at(text->bytes + newline + 1, 8);
    bool may = false;
    for (int shift = 8; shift < 64; shift += 8) {
        uint64_t key = htole64(le64toh(before) >> shift | le64toh(after) << (64 - shift));
        may |= is_in_filter(&m->wide, key) ||
               (m->narrow.anchors.length && is_in_filter(&m->narrow, key_at(&key, 4)));
    }
    return may;
}

void matcher_scan(const struct matcher *matcher, const void *bytes, size_t length, size_t from,
                  size_t to, match_visitor *visit, void *context)
{
    const struct text text = {bytes, length, visit, context, false};
    probe_both(matcher, &text, from, to);
    for (const uint8_t *newline;
         from < to && (newline = memchr(text.bytes + from, '\n', to - from)); from++) {
        from = (size_t)(newline - text.bytes);
        if (may_split_anchor(matcher, &text, from))
            probe_across(matcher, &text, from);
    }
}
