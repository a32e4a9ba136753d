/* What a confined disk server can still do, tried from a child process with the same descriptors.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "disk/confine.h"
#include "disk/protocol.h"
#include "scratch.h"

#define ROOT_FD 20

/* Returns errno, or 0 if `attempt` works. */
static int outcome_of(const struct scratch *scratch, long (*attempt)(void))
{
    assert_int_equal(
        scratch_shell(scratch, "mkdir -p overlays ours image theirs; touch image/pack theirs/pack"),
        0);
    pid_t child = fork();
    if (child == 0) {
        struct err e;
        int root = dup2(scratch->fd, ROOT_FD);
        dup2(openat(root, "overlays", O_RDONLY), DISK_FD_OVERLAYS);
        dup2(openat(root, "ours", O_RDONLY), DISK_FD_PROJECT_PACKS);
        dup2(openat(root, "image", O_RDONLY), DISK_FD_IMAGE_PACKS);
        if (disk_confine(&e) < 0)
            abort();
        _exit(attempt() < 0 ? errno : 0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

#define ATTEMPT(name, call)                                                                        \
    static long name(void)                                                                         \
    {                                                                                              \
        return (long)(call);                                                                       \
    }

ATTEMPT(write_overlay, openat(DISK_FD_OVERLAYS, "new", O_RDWR | O_CREAT, 0600))
ATTEMPT(write_own_pack, openat(DISK_FD_PROJECT_PACKS, "new", O_WRONLY | O_CREAT, 0600))
ATTEMPT(read_image, openat(DISK_FD_IMAGE_PACKS, "pack", O_RDONLY))
ATTEMPT(write_image, openat(DISK_FD_IMAGE_PACKS, "pack", O_WRONLY))
ATTEMPT(remove_image, unlinkat(DISK_FD_IMAGE_PACKS, "pack", 0))
ATTEMPT(read_their_pack, openat(DISK_FD_PROJECT_PACKS, "../theirs/pack", O_RDONLY))
ATTEMPT(make_socket, socket(AF_UNIX, SOCK_STREAM, 0))
ATTEMPT(run_program, execl("/bin/true", "true", NULL))
ATTEMPT(send_signal, kill(getpid(), 0))
ATTEMPT(map_code, mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))

static void it_reaches_its_own_files_and_no_others(void **state)
{
    assert_int_equal(outcome_of(*state, write_overlay), 0);
    assert_int_equal(outcome_of(*state, write_own_pack), 0);
    assert_int_equal(outcome_of(*state, read_image), 0);
    assert_int_equal(outcome_of(*state, write_image), EACCES);
    assert_int_equal(outcome_of(*state, remove_image), EACCES);
    assert_int_equal(outcome_of(*state, read_their_pack), EACCES);
}

static void it_has_no_sockets_programs_signals_or_new_code(void **state)
{
    assert_int_equal(outcome_of(*state, make_socket), ENOSYS);
    assert_int_equal(outcome_of(*state, run_program), ENOSYS);
    assert_int_equal(outcome_of(*state, send_signal), ENOSYS);
    assert_int_equal(outcome_of(*state, map_code), ENOSYS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(it_reaches_its_own_files_and_no_others),
        scratch_test(it_has_no_sockets_programs_signals_or_new_code),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
