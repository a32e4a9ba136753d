/* oci_config.h: the configuration from which an OCI runtime starts the agent on the boot image. */
#pragma once

#include "runtime/launcher/supervisor.h"

#define BOOT_IMAGE_AGENT "/firsthand-agent"

/* Writes config.json into the working directory. */
int oci_config_write(const struct supervisor *s, int user_namespace_fd, struct err *e);
