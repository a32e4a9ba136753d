/* firsthand drive create | ls | fork | rm */
#include "command/command.h"
