#include "audit/probe/reading.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"

/* FNV-1a. Nobody gains by a collision here, and it takes a value a byte at a time. */
#define HASH_START UINT64_C(0xcbf29ce484222325)
#define HASH_FACTOR UINT64_C(0x100000001b3)

enum {
    LONG_WORD = 12,
    LARGE_NUMBER = 9,
    LEADING_DIGITS = 3,
    TEXT_SAMPLE = 1024,
    NO_PLACE = UINT32_MAX
};

static uint64_t hash_byte(uint64_t hash, uint8_t byte)
{
    return (hash ^ byte) * HASH_FACTOR;
}

static uint64_t hash_number(uint64_t hash, uint64_t number)
{
    for (int shift = 0; shift < 64; shift += 8)
        hash = hash_byte(hash, (uint8_t)(number >> shift));
    return hash;
}

static uint32_t place_named(struct places *places, const char *name)
{
    const json_t *known = json_object_get(places->positions, name);
    if (known)
        return (uint32_t)json_integer_value(known);
    if (!places->positions)
        places->positions = json_object();
    uint32_t position = (uint32_t)places_count(places);
    AUTO_FREE char *copy = strdup(name);
    places->items.failed |=
        !copy || json_object_set_new_nocheck(places->positions, name, json_integer(position)) < 0;
    struct place *added = buf_extend(&places->items, sizeof *added);
    if (!added)
        return NO_PLACE;
    *added = (struct place){.name = TAKE(copy)};
    return position;
}

void places_free(struct places *places)
{
    for (size_t i = 0; i < places_count(places); i++)
        free(places_at(places, i)->name);
    buf_free(&places->items);
    json_decref(places->positions);
    json_decref(places->steady_words);
}

void reading_free(struct reading *reading)
{
    places_free(&reading->places);
    features_free(&reading->features);
}

static void add_feature(struct reading *r, enum feature_kind kind, uint64_t hash, uint32_t count)
{
    r->is_full |= features_count(&r->features) == READING_MAX_FEATURES;
    uint64_t salted = hash_number(r->salt, hash) & ~(uint64_t)FEATURE_KIND_MASK;
    if (!r->is_full)
        features_add(&r->features, (struct feature){salted | kind, r->place, count});
}

/* `next` is the byte after the word, or 0. */
static void end_word(struct reading *r, uint8_t next)
{
    if (!r->word_length)
        return;
    /* With the bytes on each side, a short word is seldom the same as a piece of random base64. */
    r->word = hash_byte(hash_byte(r->word, r->separator), next);
    bool is_long = r->word_length >= LONG_WORD && !r->is_joined;
    add_feature(r, is_long ? FEATURE_LONG_WORD : FEATURE_PIECE, r->word, 1);
    /* With its neighbour, a common word such as "true" or "0" is told from the others. */
    add_feature(r, FEATURE_PIECE, hash_number(r->previous, r->word), 1);
    /* The size of a large number is steady when its digits are not, as in the time plus a lifetime.
     */
    if (r->is_numeric && r->digits >= LARGE_NUMBER)
        add_feature(r, FEATURE_LONG_WORD,
                    hash_number(hash_number(r->previous, r->leading), r->digits), 1);
    r->previous = r->word;
    r->word_length = 0;
    r->pieces++;
}

/* It stays the same where a random word comes next, but for base64's own punctuation and padding.
 */
static void end_punctuation(struct reading *r)
{
    if (r->punctuation)
        add_feature(r, FEATURE_PIECE, hash_number(r->punctuation, r->previous), 1);
    r->punctuation = 0;
}

/* `joins` says that the byte is a point or a colon between digits. */
static void add_to_word(struct reading *r, uint8_t byte, bool joins)
{
    if (!r->word_length) {
        end_punctuation(r);
        r->word = HASH_START;
        r->is_numeric = true;
        r->is_joined = false;
        r->digits = 0;
    }
    r->word = hash_byte(r->word, byte);
    r->word_length++;
    r->is_numeric &= isdigit(byte) || joins || byte == 'T';
    r->is_joined |= joins;
    if (!r->is_joined && ++r->digits == LEADING_DIGITS)
        r->leading = r->word;
}

/*
 * A time or a fraction is one word, since its parts would each repeat by chance. Words are also
 * counted, but as tokens, which base64's punctuation does not split.
 */
static void add_text(struct reading *r, const struct state_part *part)
{
    for (size_t at = part->from; at < part->to && r->pieces < READING_MAX_WORDS; at++) {
        uint8_t byte = part->bytes[at];
        bool joins = (byte == '.' || byte == ':') && r->word_length && r->is_numeric &&
                     at + 1 < part->length && isdigit(part->bytes[at + 1]);
        bool is_in_word = isalnum(byte) || byte >= 0x80 || joins;
        bool is_in_token = is_in_word || (byte && strchr("_-+/=", byte));
        r->tokens += is_in_token && !r->is_in_token;
        r->is_in_token = is_in_token;
        if (is_in_word) {
            add_to_word(r, byte, joins);
        } else {
            end_word(r, byte);
            r->separator = byte;
            if (!is_in_token && !isspace(byte))
                r->punctuation = hash_byte(r->punctuation, byte);
        }
    }
}

static void add_binary(struct reading *r, const struct state_part *part)
{
    for (size_t at = part->from; at < part->to && r->pieces < READING_MAX_BINARY; at++) {
        r->window = r->window << 8 | part->bytes[at];
        if (++r->pieces >= sizeof r->window)
            add_feature(r, FEATURE_PIECE, r->window, 1);
    }
}

static bool looks_binary(const struct state_part *part)
{
    for (size_t at = 0, step; at < MIN(part->to, TEXT_SAMPLE); at += step) {
        uint8_t byte = part->bytes[at];
        step = utf8_length(part->bytes + at, part->length - at);
        if (!step || (byte < ' ' && !isspace(byte) && byte != '\x1b'))
            return true;
    }
    return false;
}

static void begin_value(struct reading *r, const struct state_place *place,
                        const struct state_part *part)
{
    r->place = place_named(&r->places, place->name);
    r->is_binary = looks_binary(part);
    r->salt = hash_byte(HASH_START, (uint8_t)place->kind);
    r->neighbour = r->whole;
    r->previous = 0;
    r->whole = HASH_START;
    r->tokens = r->separator = 0;
    r->pieces = 0;
    r->is_in_token = false;
}

void reading_add(void *context, const struct state_place *place, const struct state_part *part)
{
    struct reading *r = context;
    if (place->kind == STATE_PACKED) /* An archive's own bytes hold the time of its making. */
        return;
    if (!r->is_open)
        begin_value(r, place, part);
    r->is_open = !part->is_last;
    if (r->place == NO_PLACE)
        return;
    for (size_t at = part->from; at < part->to; at++)
        r->whole = hash_byte(r->whole, part->bytes[at]);
    if (place->kind != STATE_ATTRIBUTES)
        (r->is_binary ? add_binary : add_text)(r, part);
    struct place *totals = places_at(&r->places, r->place);
    totals->bytes += part->to - part->from;
    if (!part->is_last)
        return;
    end_word(r, 0);
    end_punctuation(r);
    add_feature(r, FEATURE_VALUES, 0, 1);
    add_feature(r, FEATURE_WHOLE, r->whole, 1);
    if (place->continues_row)
        add_feature(r, FEATURE_NEIGHBOURS, hash_number(r->neighbour, r->whole), 1);
    if (r->tokens || r->pieces)
        add_feature(r, FEATURE_SIZE, 0, r->is_binary ? (uint32_t)r->pieces : r->tokens);
    totals->values += place->kind != STATE_ATTRIBUTES;
    totals->is_partial |= r->pieces >= (r->is_binary ? READING_MAX_BINARY : READING_MAX_WORDS);
}

/* The colons of a time of day are part of a word. Those of a key such as "job:12:log" are not. */
static size_t name_word_length(const char *name)
{
    size_t length = 0;
    for (;; length++) {
        const unsigned char *at = (const unsigned char *)name + length;
        bool is_in_time = *at == ':' && length >= 2 && isdigit(at[-2]) && isdigit(at[-1]) &&
                          isdigit(at[1]) && isdigit(at[2]) && !isxdigit(at[3]);
        if (!isalnum(*at) && *at < 0x80 && !(*at && strchr("_-+", *at)) && !is_in_time)
            return length;
    }
}

/* With `among`, only words that are there too are returned. */
static json_t *name_words(const struct places *places, const json_t *among)
{
    json_t *words = json_object();
    for (size_t i = 0; i < places_count(places); i++) {
        for (const char *at = places_at(places, i)->name; *at;) {
            size_t length = name_word_length(at);
            if (length && (!among || json_object_getn(among, at, length)))
                json_object_setn_new_nocheck(words, at, length, json_true());
            at += MAX(length, 1);
        }
    }
    return words;
}

int places_learn_words(struct places *all, const struct reading *first,
                       const struct reading *second, struct err *e)
{
    AUTO_JSON json_t *words = name_words(&first->places, NULL);
    all->steady_words = words ? name_words(&second->places, words) : NULL;
    return all->steady_words ? 0 : err_no_memory(e);
}

static void replace_words(const json_t *steady, const char *name, bool keeps_plain, struct buf *out)
{
    for (size_t length; *name; name += MAX(length, 1)) {
        length = name_word_length(name);
        bool is_kept = keeps_plain && strcspn(name, "0123456789") >= length;
        if (length && !is_kept && !json_object_getn(steady, name, length))
            buf_add_text(out, "*");
        else
            buf_add(out, name, MAX(length, 1));
    }
}

void places_generalise(const struct places *all, const char *name, struct buf *out)
{
    replace_words(all->steady_words, name, false, out);
    const json_t *known = json_object_get(all->positions, buf_text(out));
    if (!all->usual_count || (known && (size_t)json_integer_value(known) < all->usual_count))
        return;
    /* Every word of a new place's name is unknown, and those without digits are worth showing. */
    buf_truncate(out, 0);
    replace_words(all->steady_words, name, true, out);
}

int reading_settle(struct reading *reading, struct places *all, struct err *e)
{
    size_t count = places_count(&reading->places);
    AUTO_FREE uint32_t *moved = calloc(count + 1, sizeof *moved);
    if (!moved || reading->places.items.failed || reading->features.items.failed)
        return err_no_memory(e);
    if (reading->is_full)
        return err_set(e, -EFBIG,
                       "the state is too large to compare; a probe needs a test "
                       "deployment with little in it but the task's own records");
    for (size_t i = 0; i < count; i++) {
        const struct place *own = places_at(&reading->places, i);
        AUTO_BUF struct buf name = {0};
        places_generalise(all, own->name, &name);
        if (name.failed || (moved[i] = place_named(all, buf_text(&name))) == NO_PLACE)
            return err_no_memory(e);
        struct place *shared = places_at(all, moved[i]);
        shared->bytes += own->bytes;
        shared->values += own->values;
        shared->is_partial |= own->is_partial;
    }
    for (size_t i = 0; i < features_count(&reading->features); i++)
        features_at(&reading->features, i)->place =
            moved[features_at(&reading->features, i)->place];
    features_sort(&reading->features);
    all->usual_count = all->usual_count ? all->usual_count : places_count(all);
    return 0;
}
