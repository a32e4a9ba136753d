/* Keeps a ledger's fields. */
#include "audit/ledger/build.h"

static int check_field(const struct ledger *ledger, const struct ledger_field *field, struct err *e)
{
    if (!field->name)
        return err_set(e, -EINVAL, "this field has no name");
    const json_t *earlier = json_object_get(ledger->positions, field->name);
    if (earlier)
        return err_set(e, -EINVAL, "\"%.200s\" is already listed on line %zu", field->name,
                       ledger->fields[json_integer_value(earlier)].line);
    if (field->accepted && !field->accepted_until[0])
        return err_set(e, -EINVAL, "accepted needs a date in accepted_until");
    if (!field->accepted && field->accepted_until[0])
        return err_set(e, -EINVAL, "accepted_until needs a reason in accepted");
    if (ledger->count == LEDGER_MAX_FIELDS)
        return err_set(e, -EFBIG, "a ledger holds at most %d fields", LEDGER_MAX_FIELDS);
    return 0;
}

int ledger_add(struct ledger *ledger, struct ledger_field *field, struct err *e)
{
    if (check_field(ledger, field, e) < 0)
        return err_at_line(e, field->line);
    if ((ledger->count & (ledger->count + 1)) == 0) { /* full at 0, 1, 3, 7, ... */
        void *grown = reallocarray(ledger->fields, 2 * ledger->count + 1, sizeof *field);
        if (!grown)
            return err_no_memory(e);
        ledger->fields = grown;
    }
    json_t *position = json_integer((json_int_t)ledger->count);
    if (json_object_set_new(ledger->positions, field->name, position) < 0)
        return err_no_memory(e);
    ledger->fields[ledger->count++] = *field;
    *field = (struct ledger_field){0};
    return 0;
}

const struct ledger_field *ledger_find(const struct ledger *ledger, const char *name)
{
    const json_t *position = json_object_get(ledger->positions, name);
    AUTO_BUF struct buf pattern = {0};
    buf_add_text(&pattern, name);
    for (size_t kept = pattern.length + 1; !position && kept-- > 0;) {
        buf_truncate(&pattern, kept);
        buf_add_text(&pattern, "*");
        position = json_object_get(ledger->positions, buf_text(&pattern));
    }
    return position ? &ledger->fields[json_integer_value(position)] : NULL;
}

void ledger_field_free(struct ledger_field *field)
{
    free(field->name);
    free(field->stored_in);
    free(field->read_by);
    free(field->evidence);
    free(field->note);
    free(field->accepted);
}

void ledger_free(struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->count; i++)
        ledger_field_free(&ledger->fields[i]);
    free(ledger->fields);
    free(ledger->harness);
    json_decref(ledger->positions);
}
