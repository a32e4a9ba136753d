#include "daemon/config_file.h"

#include <string.h>
#include <strings.h>

#include "base/kept_files.h"
#include "base/spelling.h"
#include "base/text.h"
#include "base/units.h"

#define BLANKS " \t"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

static char *skip_blanks(char *text)
{
    return text + strspn(text, BLANKS);
}

static bool is_line_end(char *text)
{
    return *skip_blanks(text) == '\0' || *skip_blanks(text) == '#';
}

/* Extracts the value from the text after the `=`. */
static int read_value(char *text, const char **out, struct err *e)
{
    char *start = skip_blanks(text), *end = start;
    if (*start == '"' || *start == '\'') {
        end = strchr(start + 1, *start);
        if (!end || !is_line_end(end + 1))
            return err_set(e, -EINVAL, "quotes must enclose the whole value");
        start++;
    } else {
        while (!is_line_end(end))
            end = skip_blanks(end) + strcspn(skip_blanks(end), BLANKS);
    }
    *end = '\0';
    *out = start;
    /* No-break spaces and curly quotes come from pasted text, and would end up in a path unseen. */
    if (strstr(start, NO_BREAK_SPACE) || text_after(start, "“") || text_after(start, "‘"))
        return err_set(e, -EINVAL, "the value has a typographic quote or space; type it again");
    return 0;
}

static bool is_one_of(const char *value, const char *first, const char *second, const char *third)
{
    return !strcasecmp(value, first) || !strcasecmp(value, second) || !strcasecmp(value, third);
}

static const struct flag *find_flag(const struct flag *flags, const char *name, struct err *e)
{
    struct nearest nearest = {0};
    for (; flags->name; flags++) {
        if (text_equal(flags->name, name))
            return flags;
        nearest_offer(&nearest, name, flags->name);
    }
    if (nearest.distance <= 3)
        (void)err_set(e, -EINVAL, "unknown setting \"%s\"; did you mean %s?", name, nearest.word);
    else
        (void)err_set(e, -EINVAL, "unknown setting \"%s\"", name);
    return NULL;
}

static int keep(struct config_file *file, struct config_setting setting, struct err *e)
{
    const struct flag *flag = setting.given.flag;
    for (size_t i = 0; i < file->count && !flag->repeatable; i++) {
        if (file->settings[i].given.flag == flag)
            return err_set(e, -EINVAL, "%s is already set on line %u", flag->name,
                           file->settings[i].line);
    }
    if (file->count == CONFIG_FILE_MAX_SETTINGS)
        return err_set(e, -E2BIG, "a file holds at most %d settings", CONFIG_FILE_MAX_SETTINGS);
    file->settings[file->count++] = setting;
    return 0;
}

/* No error quotes the value, which may hold a password. */
static int read_setting(struct config_file *file, const struct flag *flags, char *text,
                        unsigned line, struct err *e)
{
    char name[64];
    size_t length = strcspn(text, BLANKS "=:");
    TEXT_FORMAT(name, "%.*s", (int)length, text);
    const struct flag *flag = find_flag(flags, name, e);
    char *rest = skip_blanks(text + length);
    const char *value = "";
    if (!flag || (*rest == '=' && read_value(rest + 1, &value, e) < 0))
        return err_code(e);
    if (!*value)
        return err_set(e, -EINVAL, "write it as `%s = %s`", name,
                       flag->value ? flag->value : "yes");
    if (!flag->value && !is_one_of(value, "yes", "true", "on") &&
        !is_one_of(value, "no", "false", "off"))
        return err_set(e, -EINVAL, "%s is yes or no", name);
    if (!flag->value)
        value = is_one_of(value, "yes", "true", "on") ? "" : NULL;
    return keep(file, (struct config_setting){{flag, value}, line}, e);
}

/* A line may end in LF, CRLF or CR. */
static char *next_line(char **rest)
{
    char *line = *rest, *end = line + strcspn(line, "\r\n");
    *rest = !*end ? NULL : end + (text_after(end, "\r\n") ? 2 : 1);
    *end = '\0';
    return line;
}

int config_file_read(const char *path, const struct flag *flags, struct config_file *out,
                     struct err *e)
{
    out->path = path;
    if (kept_file_read(path, MIB, NULL, &out->text, e) < 0)
        return err_code(e);
    if (strlen(buf_text(&out->text)) != out->text.length)
        return err_wrong_call(e, "%s is not UTF-8 text; save it as that", path);
    char *rest = out->text.bytes;
    if (rest && text_after(rest, BYTE_ORDER_MARK))
        rest += strlen(BYTE_ORDER_MARK);
    for (unsigned number = 1; rest; number++) {
        char *line = skip_blanks(next_line(&rest));
        if (!is_line_end(line) && read_setting(out, flags, line, number, e) < 0)
            return err_wrong_call(e, "%s, line %u: %s", path, number, e->text);
    }
    return 0;
}

void config_file_free(struct config_file *file)
{
    buf_free(&file->text);
}

unsigned config_file_line_of(const struct config_file *file, const char *value)
{
    for (size_t i = 0; i < file->count; i++) {
        if (file->settings[i].given.value == value)
            return file->settings[i].line;
    }
    return 0;
}
