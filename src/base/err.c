#include "base/err.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

/* The arguments may point into e->text, so the new text is composed elsewhere first. */
static void compose(struct err *e, const char *format, va_list args, const char *cause)
{
    char text[sizeof e->text];
    vsnprintf(text, sizeof text, format, args);
    if (cause) {
        size_t used = strlen(text);
        text_format(text + used, sizeof text - used, ": %s", cause);
    }
    text_copy(e->text, sizeof e->text, text);
}

void err_describe(struct err *e, int code, enum refusal reason, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    compose(e, format, args, NULL);
    va_end(args);
    e->code = code;
    e->reason = reason;
}

void err_describe_errno(struct err *e, const char *format, ...)
{
    int number = errno ? errno : EIO;
    va_list args;
    va_start(args, format);
    compose(e, format, args, strerrordesc_np(number));
    va_end(args);
    e->code = -number;
    e->reason = NOT_REFUSED;
}

void err_prefix(struct err *e, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    compose(e, format, args, e->text);
    va_end(args);
}
