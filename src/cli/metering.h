/* metering.h: the form of `firsthand usage` that shows what was used over a span of time. */
#pragma once

#include "command/command.h"

extern const struct flag metering_flags[];

bool metering_is_asked_for(const struct call *call);
int metering_show(const struct call *call, struct err *e);
