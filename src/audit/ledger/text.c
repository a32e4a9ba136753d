/* Turns a ledger file's bytes into plain UTF-8 text, and passes that to its format's reader. */
#include <iconv.h>
#include <string.h>

#include "audit/ledger/build.h"
#include "base/text.h"

/* Windows saves UTF-16 with a byte-order mark, or its code page, and iconv must be told which. */
static const char *guess_encoding(const uint8_t *bytes, size_t length)
{
    if (length >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0))
        return "UTF-16";
    return text_is_utf8(bytes, length) ? "UTF-8" : "CP1252";
}

static int convert_to_utf8(const void *bytes, size_t length, struct buf *out, struct err *e)
{
    const char *encoding = guess_encoding(bytes, length);
    size_t room = 3 * length;
    char *from = (char *)bytes, *to = buf_extend(out, room);
    if (!to)
        return err_no_memory(e);
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return err_sys(e, "reading %s text", encoding);
    iconv(converter, &from, &length, &to, &room);
    iconv_close(converter);
    buf_truncate(out, out->length - room);
    if (length > 0 || strlen(buf_text(out)) != out->length)
        return err_set(e, -EINVAL, "this is not a text file; save it as YAML, JSON or CSV");
    return 0;
}

/* Normalises line ends and spaces, and removes the invisible characters that editors add. */
static void remove_invisibles(struct buf *text)
{
    static const struct {
        const char *seen;
        char meant;
    } invisibles[] = {
        {"\r\r\n", '\n'}, {"\r\n", '\n'}, {"\r", '\n'},  {"\u00a0", ' '},
        {"\u202f", ' '},  {"\ufeff", 0},  {"\u200b", 0}, {"\x1a", 0},
    };
    size_t kept = 0;
    for (const char *at = buf_text(text); *at;) {
        const char *rest = NULL;
        char meant = *at;
        for (size_t i = 0; i < COUNT_OF(invisibles) && !rest; i++) {
            if (*at == *invisibles[i].seen && (rest = text_after(at, invisibles[i].seen)))
                meant = invisibles[i].meant;
        }
        if (meant)
            text->bytes[kept++] = meant;
        at = rest ? rest : at + 1;
    }
    buf_truncate(text, kept);
}

/* A ledger that was pasted from a chat or a wiki may still have its code fence. */
static void remove_fences(struct buf *text)
{
    for (char *at = text->bytes; (at = strstr(at, "```")); at += strcspn(at, "\n")) {
        if (at == text->bytes || at[-1] == '\n')
            memset(at, ' ', strcspn(at, "\n"));
    }
}

static bool is_csv(const char *text, const char *file_name)
{
    const char *dot = strrchr(file_name, '.'), *type = dot ? dot + 1 : "";
    if (!strcasecmp(type, "csv") || !strcasecmp(type, "tsv"))
        return true;
    if (!strcasecmp(type, "yaml") || !strcasecmp(type, "yml") || !strcasecmp(type, "json"))
        return false;
    return text[strspn(text, " \t\n")] != '{' && ledger_looks_like_csv(text);
}

int ledger_parse(const void *bytes, size_t length, const char *file_name, struct ledger *out,
                 struct err *e)
{
    *out = (struct ledger){.positions = json_object()};
    if (length == 0)
        return err_set(e, -EINVAL, "the ledger is empty");
    AUTO_BUF struct buf decoded = {0};
    if (convert_to_utf8(bytes, length, &decoded, e) < 0)
        return err_code(e);
    remove_invisibles(&decoded);
    remove_fences(&decoded);
    const char *text = buf_text(&decoded);
    return is_csv(text, file_name) ? ledger_read_csv(text, out, e) : ledger_read_yaml(text, out, e);
}
