/* firsthand-audit: runs the audit's commands, which `firsthand audit` hands over to it. */
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "audit/run.h"
#include "base/text.h"
#include "command/run.h"

static const struct {
    const char *name;
    int (*run)(const struct call *call, struct err *e);
} runners[] = {
    {"check", audit_check}, {"init", audit_init}, {"questions", audit_questions},
    {"mark", audit_mark},   {"scan", audit_scan}, {"probe", audit_probe},
};

int main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN);
    prctl(PR_SET_NAME, AUDIT_PROGRAM); /* or else it is named after a descriptor */
    setlocale(LC_CTYPE, "C.UTF-8");    /* libarchive gives names in the locale's encoding */
    const struct command *declared;
    for (size_t i = 0; argc > 2 && text_equal(argv[1], "audit") && (declared = command_at(i));
         i++) {
        for (size_t j = 0; j < COUNT_OF(runners); j++) {
            if (!text_equal(runners[j].name, argv[2]) ||
                !text_equal(text_after(declared->name, "audit "), argv[2]))
                continue;
            struct command command = *declared;
            command.run = runners[j].run;
            return command_run(&command, argv + 3);
        }
    }
    fputs(AUDIT_PROGRAM ": run this program through `firsthand audit`\n", stderr);
    return EXIT_WRONG_CALL;
}
