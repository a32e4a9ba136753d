#include "command/interrupt.h"

#include <signal.h>
#include <stdatomic.h>

#include "base/scope.h"

enum { SIGNALS_BEFORE_GIVING_UP = 3 };

static atomic_int signals_caught, first_signal;

static void note_signal(int number)
{
    if (signals_caught == 0)
        first_signal = number;
    if (++signals_caught >= SIGNALS_BEFORE_GIVING_UP)
        _exit(EXIT_SIGNALLED + number);
}

void interrupt_catch(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction old, action = {.sa_handler = note_signal};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN) /* nohup */
            sigaction(numbers[i], &action, NULL);
    }
}

int interrupt_status(void)
{
    return signals_caught > 0 ? EXIT_SIGNALLED + first_signal : 0;
}

int interrupt_count(void)
{
    return signals_caught;
}
