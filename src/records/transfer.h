/* transfer.h: every row of a SQLite database into another database with the same schema. */
#pragma once

#include "records/db.h"

/* The tables of `to` are empty. Returns how many rows it copied. */
int db_transfer(struct db *from, struct transaction *to, struct err *e);
