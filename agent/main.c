/* firsthand-agent: process 1 of every sandbox. It runs commands and moves files for the host. */
#include <stdio.h>
#include <unistd.h>

#include "agent/boot.h"
#include "agent/builtin.h"
#include "agent/modprobe.h"
#include "agent/processes.h"
#include "agent/serve.h"
#include "base/text.h"

int main(int count, char **words)
{
    if (count > 1 && text_equal(words[0], MODPROBE_PROGRAM))
        return modprobe_main(count, words);
    if (getpid() != 1) {
        fputs("firsthand-agent runs only as the first process of a sandbox.\n", stderr);
        return 2;
    }
    processes_own_all();
    struct err e;
    int channel = boot(&e);
    if (channel >= 0 && serve(channel, &e) == 0) {
        /* The host is about to end us. Exiting first would put a kernel panic in its log. */
        for (;;)
            pause();
    }
    fprintf(stderr, "firsthand-agent: %s\n", e.text);
    return 1;
}
