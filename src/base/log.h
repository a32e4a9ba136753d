/*
 * log.h: one logfmt line per event, on standard error.
 *
 * Every value is escaped, so no text can forge a line or a field. Never pass a token; one that a
 * client put where a name belongs is recognised by its shape, and left out.
 */
#pragma once

#include "base/err.h"

void log_line(const char *level, const char *format, ...) PRINTF(2, 3);
#define log_info(...) log_line("info", __VA_ARGS__)
#define log_warning(...) log_line("warning", __VA_ARGS__)
#define log_error(...) log_line("error", __VA_ARGS__)

/* `fields` is name, value, name, value, ..., NULL. Those with an empty value are left out. */
void log_fields(const char *level, const char *message, const char *const *fields);

/* Adds request=ID to this thread's lines, until it is called with NULL. */
void log_set_request(const char *request_id);
