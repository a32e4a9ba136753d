/* Dates as people and spreadsheets write them. */
#include <string.h>
#include <time.h>

#include "audit/ledger/build.h"
#include "base/text.h"

static const char *const formats[] = {
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y",  "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y",
    "%m-%d-%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y", "%Y%m%d",
};

static bool read_as(const char *text, const char *format, char out[static DATE_SIZE])
{
    struct tm date = {0};
    const char *rest = strptime(text, format, &date);
    if (!rest || date.tm_year < 100)
        return false;
    bool time_follows = (*rest == 'T' || *rest == ' ') && strchr(rest, ':');
    int day = date.tm_mday;
    timegm(&date); /* moves 30 February into March */
    return (!*rest || time_follows) && date.tm_mday == day &&
           strftime(out, DATE_SIZE, "%Y-%m-%d", &date) > 0;
}

int date_parse(const char *text, char out[static DATE_SIZE], struct err *e)
{
    char reading[DATE_SIZE];
    out[0] = '\0';
    bool too_short = strlen(text) < strlen("20000131");
    for (size_t i = 0; i < COUNT_OF(formats) && !too_short; i++) {
        if (!read_as(text, formats[i], reading))
            continue;
        if (out[0] && !text_equal(out, reading))
            return err_set(e, -EINVAL, "the date \"%.40s\" is ambiguous; write %s or %s", text, out,
                           reading);
        memcpy(out, reading, DATE_SIZE);
    }
    if (!out[0] && too_short && !text[strspn(text, "0123456789")])
        return err_set(e, -EINVAL,
                       "\"%s\" is not a date; if a spreadsheet counted the days, format the cell "
                       "as YYYY-MM-DD and save again",
                       text);
    if (!out[0])
        return err_set(e, -EINVAL, "\"%.40s\" is not a date; write accepted_until as YYYY-MM-DD",
                       text);
    return 0;
}
