/* The table of a build without the console. */
#include "api/console/files.h"

const struct console_file console_files[] = {{0}};
