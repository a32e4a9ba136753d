/*
 * Holds the daemon's threads at pause points, on a test's orders.
 *
 * The orders are files in $FIRSTHAND_PAUSE_DIR. The first thread to reach point P while P.armed
 * exists renames it to P.held, and waits until the test removes that.
 */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/pause_point.h"

#define POLL_US 2000

void firsthand_pause_hook(const char *name)
{
    const char *directory = getenv("FIRSTHAND_PAUSE_DIR");
    if (!directory)
        return;
    char armed[PATH_MAX], held[PATH_MAX];
    snprintf(armed, sizeof armed, "%s/%s.armed", directory, name);
    snprintf(held, sizeof held, "%s/%s.held", directory, name);
    if (rename(armed, held) < 0)
        return;
    while (access(held, F_OK) == 0)
        usleep(POLL_US);
}
