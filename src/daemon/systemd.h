/* systemd.h: tells a service manager how the daemon is doing, as sd_notify(3) describes. */
#pragma once

#define SYSTEMD_READY "READY=1"
#define SYSTEMD_RELOADING "RELOADING=1"
#define SYSTEMD_STOPPING "STOPPING=1"

/* Returns the socket on which systemd listens, or -1. Children will not find it. */
int systemd_connect(void);
/* It does nothing if `fd` is -1. */
void systemd_notify(int fd, const char *state);
