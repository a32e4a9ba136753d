/* migrate_settings.h: rewrites stored settings from one version of their form to the next. */
#pragma once

#include "records/db.h"

int migrate_settings_to_2(struct transaction *transaction, struct err *e);
