/* Reads a ledger from a file or from standard input. */
#include <fcntl.h>

#include "audit/ledger/ledger.h"
#include "base/file.h"
#include "base/text.h"

const char *ledger_shown_name(const char *path)
{
    return text_equal(path, "-") ? "stdin" : path;
}

int ledger_load(const char *path, struct ledger *out, struct err *e)
{
    AUTO_BUF struct buf bytes = {0};
    int status = text_equal(path, "-") ? file_read_fd(STDIN_FILENO, LEDGER_MAX_BYTES, &bytes, e)
                                       : file_read(AT_FDCWD, path, LEDGER_MAX_BYTES, &bytes, e);
    if (status < 0)
        return status;
    if (ledger_parse(buf_text(&bytes), bytes.length, path, out, e) < 0)
        return err_wrap(e, "%s", ledger_shown_name(path));
    return 0;
}
