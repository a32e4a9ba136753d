/* transfer.h: every row of a SQLite database into another database with the same schema. */
#pragma once

#include "records/db.h"

/* Run it in a transaction on `to`, whose tables are empty. Returns how many rows it copied. */
int db_transfer(struct db *from, struct db *to, struct err *e);
