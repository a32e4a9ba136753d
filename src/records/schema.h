/* schema.h: the tables, as numbered migrations. */
#pragma once

#include "records/db.h"

/* Applies the migrations that are missing, all or none. Refuses a database from a later release. */
int schema_migrate(struct db *db, struct err *e);
