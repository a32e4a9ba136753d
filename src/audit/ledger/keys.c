/* The ledger's vocabulary: its keys, and the values that each takes. */
#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "audit/ledger/build.h"
#include "base/spelling.h"
#include "base/text.h"

static const char *const use_words[] = {"locate",  "authorize", "verify", "decide",
                                        "observe", "display",   NULL};
static const char *const guard_words[] = {"derived", "signed", "rerun",   "validated",
                                          "secret",  "none",   "unknown", NULL};
static const char *const reach_words[] = {"own-sandbox", "own-tenant", "other-tenants", "host",
                                          NULL};
static const char *const tenancy_words[] = {"multi", "single", NULL};
static const char *const answer_words[] = {"yes", "no", NULL};
/* Spellings of yes are at even positions, and those of no at odd ones. */
static const char *const answer_spellings[] = {"true", "false", "y",  "n",   "t", "f", "1", "0",
                                               "1.0",  "0.0",   "on", "off", "✓", "✗", NULL};
static const char *const blank_spellings[] = {"",    "-",  "--",   "–",    "—", "~",
                                              "n/a", "na", "#n/a", "null", NULL};

enum key_kind {
    KEY_NAME,
    KEY_TEXT,
    KEY_PLACES,
    KEY_USES,
    KEY_WORD,
    KEY_ANSWER,
    KEY_DATE,
    KEY_UNREAD
};

struct ledger_key {
    const char *name;
    enum key_kind kind;
    size_t offset;
    const char *const *words;
};

#define AT(member) offsetof(struct ledger_field, member)

static const struct ledger_key keys[] = {
    {"name", KEY_NAME, AT(name), NULL},
    {"stored_in", KEY_PLACES, AT(stored_in), NULL},
    {"read_by", KEY_PLACES, AT(read_by), NULL},
    {"used_for", KEY_USES, AT(uses), use_words},
    {"guard", KEY_WORD, AT(guard), guard_words},
    {"affects", KEY_WORD, AT(affects), reach_words},
    {"claim", KEY_ANSWER, AT(claim), answer_words},
    {"bound_to_tenant", KEY_ANSWER, AT(bound_to_tenant), answer_words},
    {"value_from_guest", KEY_ANSWER, AT(value_from_guest), answer_words},
    {"key_in_guest", KEY_ANSWER, AT(key_in_guest), answer_words},
    {"bounded", KEY_ANSWER, AT(bounded), answer_words},
    {"evidence", KEY_TEXT, AT(evidence), NULL},
    {"note", KEY_TEXT, AT(note), NULL},
    {"accepted", KEY_TEXT, AT(accepted), NULL},
    {"accepted_until", KEY_DATE, AT(accepted_until), NULL},
};

/* These keys are ignored. Our own commands print them, and their output must be readable again. */
static const char *const unread_words[] = {"question", "kind",   "verdict", "severity",
                                           "finding",  "traces", NULL};
static const struct ledger_key unread_key = {.kind = KEY_UNREAD};

static const char *skip_punctuation(const char *text)
{
    return text + strspn(text, " _-.\n\t");
}

/* An East Asian keyboard types U+FF21 to U+FF5A for A to z. */
static int take_letter(const char **text)
{
    const unsigned char *at = (const unsigned char *)*text;
    bool full_width = at[0] == 0xef && (at[1] == 0xbc || at[1] == 0xbd) && at[2];
    *text += full_width ? 3 : 1;
    return tolower(full_width ? ' ' + (at[1] & 1) * 64 + (at[2] & 0x3f) : at[0]);
}

/* Ignores letter case and punctuation, so that "Used For" is "used_for". */
static bool ledger_same_word(const char *typed, const char *word)
{
    for (;; word++) {
        typed = skip_punctuation(typed);
        word = skip_punctuation(word);
        if (take_letter(&typed) != *word)
            return false;
        if (!*word)
            return true;
    }
}

static int find_exactly(const char *typed, const char *const *words)
{
    for (int i = 0; words[i]; i++) {
        if (strcasecmp(typed, words[i]) == 0)
            return i;
    }
    return -1;
}

static bool is_misspelling(const char *typed, struct nearest nearest)
{
    return nearest.distance <= MAX(2, strlen(typed) / 3);
}

int ledger_pick_word(const char *typed, const char *const *words, const char *what, struct err *e)
{
    struct nearest nearest = {0};
    for (int i = 0; words[i]; i++) {
        if (ledger_same_word(typed, words[i]))
            return i;
        nearest_offer(&nearest, typed, words[i]);
    }
    /* All choices are listed if none is close, since the nearest may then mean the opposite. */
    AUTO_BUF struct buf choices = {0};
    for (int i = 0; words[i] && !is_misspelling(typed, nearest); i++)
        buf_format(&choices, "%s%s", i ? ", " : " The choices are ", words[i]);
    return err_set(e, -EINVAL, "\"%.80s\" is not a valid %s; did you mean \"%s\"?%s", typed, what,
                   nearest.word, buf_text(&choices));
}

bool ledger_key_is_private(const char *typed)
{
    return strncasecmp(typed, "x-", 2) == 0 || strncasecmp(typed, "x_", 2) == 0;
}

const struct ledger_key *ledger_key_find(const char *typed)
{
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (ledger_same_word(typed, keys[i].name))
            return &keys[i];
    }
    bool unread = ledger_key_is_private(typed) || find_exactly(typed, unread_words) >= 0;
    return unread ? &unread_key : NULL;
}

static struct nearest nearest_key(const char *typed)
{
    struct nearest nearest = {0};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        nearest_offer(&nearest, typed, keys[i].name);
    return nearest;
}

bool ledger_resembles_key(const char *typed)
{
    return is_misspelling(typed, nearest_key(typed));
}

bool ledger_resembles_answer(const char *value)
{
    for (const struct ledger_key *key = keys; key < keys + COUNT_OF(keys); key++) {
        struct ledger_field trial = {0};
        struct err ignored;
        if (key->words && ledger_field_set(&trial, key, value, &ignored) == 0 &&
            *(const unsigned *)((const char *)&trial + key->offset))
            return true;
    }
    return false;
}

const struct ledger_key *ledger_key_require(const char *typed, struct err *e)
{
    const struct ledger_key *key = ledger_key_find(typed);
    if (key)
        return key;
    struct nearest nearest = nearest_key(typed);
    (void)err_set(e, -EINVAL, "\"%.80s\" is not a valid key; did you mean \"%s\"?%s", typed,
                  nearest.word, nearest.distance > 2 ? " Start a key of your own with x-." : "");
    return NULL;
}

unsigned ledger_key_bit(const struct ledger_key *key)
{
    return key->kind == KEY_UNREAD ? 0 : 1U << (key - keys);
}

bool ledger_key_takes_list(const struct ledger_key *key)
{
    return key->kind != KEY_NAME && key->kind != KEY_WORD && key->kind != KEY_ANSWER &&
           key->kind != KEY_DATE;
}

static int add_text(char **slot, const char *value, struct err *e)
{
    enum { LONGEST_TEXT = 65536 };
    if ((*slot ? strlen(*slot) : 0) + strlen(value) > LONGEST_TEXT)
        return err_set(e, -EFBIG, "a value is longer than %d bytes", LONGEST_TEXT);
    char *joined;
    if (asprintf(&joined, "%s%s%s", *slot ? *slot : "", *slot ? ", " : "", value) < 0)
        return err_no_memory(e);
    free(*slot);
    *slot = joined;
    return 0;
}

static int add_uses(unsigned *uses, char *list, struct err *e)
{
    static const char separators[] = " \t\n,;|/+&[]\"'";
    for (char *rest, *word = strtok_r(list, separators, &rest); word;
         word = strtok_r(NULL, separators, &rest)) {
        int use = ledger_pick_word(word, use_words, "use", e);
        if (use < 0)
            return use;
        *uses |= USE_BIT(use);
    }
    return 0;
}

static int set_word(unsigned *slot, const struct ledger_key *key, const char *value, struct err *e)
{
    char what[64];
    TEXT_FORMAT(what, "value for %s", key->name);
    int spelling = key->kind == KEY_ANSWER ? find_exactly(value, answer_spellings) : -1;
    int found = spelling >= 0 ? spelling % 2 : ledger_pick_word(value, key->words, what, e);
    if (found < 0)
        return found;
    *slot = (unsigned)found + 1;
    return 0;
}

static char *trimmed_copy(const char *text)
{
    text += strspn(text, " \t\n");
    size_t length = strlen(text);
    while (length > 0 && strchr(" \t\n", text[length - 1]))
        length--;
    return strndup(text, length);
}

int ledger_field_set(struct ledger_field *field, const struct ledger_key *key, const char *value,
                     struct err *e)
{
    AUTO_FREE char *text = trimmed_copy(value);
    if (!text)
        return err_no_memory(e);
    if (key->kind == KEY_NAME ? !*text : find_exactly(text, blank_spellings) >= 0)
        return 0;
    void *slot = (char *)field + key->offset;
    switch (key->kind) {
    case KEY_NAME:
    case KEY_TEXT:
    case KEY_PLACES:
        return add_text(slot, text, e);
    case KEY_USES:
        return add_uses(slot, text, e);
    case KEY_WORD:
    case KEY_ANSWER:
        return set_word(slot, key, text, e);
    case KEY_DATE:
        return date_parse(text, slot, e);
    case KEY_UNREAD:
        break;
    }
    return 0;
}

static json_t *uses_json(unsigned uses)
{
    json_t *list = json_array();
    for (enum use use = 0; use < USE_COUNT; use++) {
        if (uses & USE_BIT(use))
            json_array_append_new(list, json_string(use_words[use]));
    }
    return list;
}

/* Returns NULL if the field does not give the key. */
static json_t *value_json(const struct ledger_field *field, const struct ledger_key *key)
{
    const void *slot = (const char *)field + key->offset;
    const unsigned *number = slot;
    switch (key->kind) {
    case KEY_USES:
        return uses_json(*number);
    case KEY_WORD:
        return *number ? json_string(key->words[*number - 1]) : NULL;
    case KEY_ANSWER:
        return *number ? json_boolean(*number == ANSWER_YES) : NULL;
    case KEY_DATE:
        return *(const char *)slot ? json_string(slot) : NULL;
    default:
        return json_string(*(char *const *)slot);
    }
}

json_t *ledger_field_json(const struct ledger_field *field)
{
    json_t *object = json_object();
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        json_t *value = value_json(field, &keys[i]);
        if (value)
            json_object_set_new(object, keys[i].name, value);
    }
    return object;
}

int tenancy_parse(const char *text, unsigned *out, struct err *e)
{
    int found = ledger_pick_word(text, tenancy_words, "tenancy", e);
    if (found >= 0)
        *out = (unsigned)found + 1;
    return found < 0 ? found : 0;
}

const char *tenancy_name(unsigned tenancy)
{
    return tenancy_words[tenancy == TENANCY_SINGLE];
}

const char *use_name(enum use use)
{
    return use_words[use];
}

const char *guard_name(unsigned guard)
{
    return guard ? guard_words[guard - 1] : "-";
}

void uses_append(struct buf *out, unsigned uses)
{
    for (enum use use = 0; use < USE_COUNT; use++) {
        if (uses & USE_BIT(use))
            buf_format(out, "%s%s", uses & (USE_BIT(use) - 1) ? ", " : "", use_words[use]);
    }
}
