#include "base/csv.h"

#include <string.h>

#include "base/text.h"

static bool starts_formula(const char *text)
{
    /* Spreadsheets for East Asia take the full-width forms too. */
    static const char *const signs[] = {"=", "+", "-", "@", "＝", "＋", "－", "＠"};
    text += strspn(text, " \t\r\n\"");
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        if (text_after(text, signs[i]))
            return true;
    }
    return false;
}

void csv_add_text(struct buf *out, const char *text)
{
    buf_add_text(out, "\"");
    for (const char *at = text; *at; at++) {
        if ((at == text || strchr(";\t\r\n", at[-1])) && starts_formula(at))
            buf_add_text(out, "'");
        buf_add(out, *at == '"' ? "\"\"" : at, *at == '"' ? 2 : 1);
    }
    buf_add_text(out, "\"");
}
