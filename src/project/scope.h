/*
 * scope.h: the part of its project that a token reaches: all of it, one sandbox, or a tag's.
 *
 * A session or a snapshot is in a scope if its sandbox is. A sandbox is named by its id, so the
 * scope does not pass to another that takes its name. A deleted sandbox keeps its last tags while
 * it has snapshots. Nothing else of a project is in a limited scope.
 *
 * Trust: a scope comes from under a token's MAC, and never from the token's row.
 */
#pragma once

#include "base/id.h"
#include "records/db.h"

#define SCOPE_TEXT_SIZE 129 /* for a tag's name, and for its value */
#define SCOPE_MAX_ARGS 2

/* Zeroed, it is the whole project. Where a function takes a scope, so is NULL. */
struct scope {
    char sandbox_id[ID_SIZE];
    char tag_name[SCOPE_TEXT_SIZE], tag_value[SCOPE_TEXT_SIZE];
};

static inline bool scope_is_limited(const struct scope *scope)
{
    return scope && (*scope->sandbox_id || *scope->tag_name);
}

/*
 * Appends an SQL condition that holds if the sandbox whose id is in `column` is in the scope. Its
 * values follow the `count` that `args` has already. Returns the new count.
 */
size_t scope_write_condition(const struct scope *scope, const char *column, struct buf *sql,
                             struct db_value *args, size_t count);

/* Returns 1 if the sandbox, which may have been deleted, is in the scope, and otherwise 0. */
int scope_holds(struct db *db, const struct scope *scope, const char *sandbox_id, struct err *e);
