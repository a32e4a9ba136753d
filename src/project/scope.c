#include "project/scope.h"

#include "base/text.h"

size_t scope_write_condition(const struct scope *scope, const char *column, struct buf *sql,
                             struct db_value *args, size_t count)
{
    if (!scope_is_limited(scope)) {
        buf_add_text(sql, "1 = 1");
    } else if (*scope->sandbox_id) {
        args[count++] = DB_STR(scope->sandbox_id);
        buf_format(sql, "%s = $%zu", column, count);
    } else {
        args[count++] = DB_STR(scope->tag_name);
        args[count++] = DB_STR(scope->tag_value);
        buf_format(sql,
                   "EXISTS (SELECT 1 FROM tags WHERE tags.sandbox_id = %s"
                   " AND tags.name = $%zu AND tags.value = $%zu)",
                   column, count - 1, count);
    }
    return count;
}

int scope_holds(struct db *db, const struct scope *scope, const char *sandbox_id, struct err *e)
{
    if (!scope_is_limited(scope))
        return 1;
    if (*scope->sandbox_id)
        return text_equal(scope->sandbox_id, sandbox_id);
    return db_exec(db, "SELECT 1 FROM tags WHERE sandbox_id = $1 AND name = $2 AND value = $3",
                   DB_ARGS(DB_STR(sandbox_id), DB_STR(scope->tag_name), DB_STR(scope->tag_value)),
                   e);
}
