/* The disks that an import writes, as e2fsck, dumpe2fs and debugfs see them. */
#include "scratch.h"

#include <fcntl.h>

#include "base/io.h"
#include "base/text.h"
#include "image/ext4.h"
#include "image/prepare.h"
#include "image/upload.h"

#define SHELL_TOOLS "PATH=$PATH:/usr/sbin:/sbin; ask() { debugfs -R \"$1\" disk 2>/dev/null; }; "
#define assert_shell(scratch, script)                                                              \
    assert_int_equal(scratch_shell(scratch, SHELL_TOOLS script), 0)

/* Takes the way that a real import does, to the file "disk", and has e2fsck pass it. */
static void deliver(const struct scratch *scratch, const struct built_image *image)
{
    AUTO(image_sender_free) struct image_sender sender = {.image = image};
    AUTO(image_receiver_free) struct image_receiver receiver;
    image_receiver_init(&receiver, openat(scratch->fd, "disk", O_RDWR | O_CREAT | O_TRUNC, 0600));
    for (ssize_t count = 1; count > 0;) {
        char piece[50000];
        assert_succeeds(count = image_sender_read(&sender, piece, sizeof(piece), &e));
        assert_succeeds(image_receiver_write(&receiver, piece, (size_t)count, &e));
    }
    assert_succeeds(image_receiver_finish(&receiver, &e));
    /* A problem that it declines to fix does not always change the status. */
    assert_shell(scratch, "e2fsck -fn disk >report 2>&1 && ! grep '? no' report || ! cat report");
}

static int import(const struct scratch *scratch, const char *name, uint64_t size, struct err *e)
{
    char source[PATH_MAX];
    TEXT_FORMAT(source, "%s/%s", scratch->path, name);
    AUTO(built_image_free) struct built_image image = {.disk_fd = -1};
    if (image_build(&(struct image_recipe){.source = source, .disk_size = size}, &image, e) < 0)
        return err_code(e);
    deliver(scratch, &image);
    return 0;
}

static void an_empty_disk_is_tiny_and_needs_no_initialising(void **state)
{
    assert_shell(*state, "mkdir root; touch root/file");
    assert_succeeds(import(*state, "root", IMAGE_DISK_DEFAULT, &e));
    assert_shell(*state, "test $(du -k disk | cut -f1) -lt 512; dumpe2fs disk >layout 2>&1;"
                         "grep -q has_journal layout; grep -q 'Block size: *4096' layout;"
                         "test $(grep -c '^Group [0-9].*ITABLE_ZEROED' layout) = 256");
}

static void the_smallest_and_an_odd_size_are_sound(void **state)
{
    assert_shell(*state, "mkdir root; touch root/file");
    assert_succeeds(import(*state, "root", IMAGE_DISK_MIN, &e));
    assert_succeeds(import(*state, "root", GIB + MIB, &e));
}

static void content_and_holes_survive(void **state)
{
    assert_shell(*state, "mkdir root; cd root; head -c 3000001 /dev/urandom >random; : >empty;"
                         "truncate -s 1M hole; truncate -s 100G vast; echo end >>vast;"
                         "python3 -c \"open('striped', 'wb').write((b'x' + bytes(8191)) * 3000)\";"
                         "tar -cSf ../root.tar .");
    const char *sources[] = {"root", "root.tar"};
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        assert_succeeds(import(*state, sources[i], 64 * MIB, &e));
        assert_shell(*state, "for f in random empty hole striped; do "
                             "ask \"cat /$f\" | cmp - root/$f; done;"
                             "ask 'stat /striped' | grep -q ETB1;"
                             "ask 'stat /vast' | grep -q 'Size: 107374182404';"
                             "ask 'stat /vast' | grep -q '(26214400):'");
    }
}

static void acls_survive_in_each_spelling(void **state)
{
    assert_shell(*state, "mkdir -p root/shared; chmod 750 root/shared;"
                         "setfacl -m u:4321:rwx,d:g:4322:r-x root/shared;"
                         "tar -C root --acls -cf text.tar .; tar -C root --xattrs -cf raw.tar .");
    const char *sources[] = {"root", "text.tar", "raw.tar"};
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        assert_succeeds(import(*state, sources[i], 64 * MIB, &e));
        assert_shell(*state, "ask 'stat /shared' | grep -q 'Mode:  0770';"
                             "for kind in access default; do name=system.posix_acl_$kind;"
                             "ask \"ea_get -f got /shared $name\";"
                             "getfattr --only-values -n $name root/shared >wanted;"
                             /* libext2fs reports an absent id as 0, and Linux as -1. */
                             "tr '\\377' '\\0' <wanted | cmp - got; done");
    }
}

static void a_huge_directory_is_indexed(void **state)
{
    AUTO(rootfs_free) struct rootfs fs = {0};
    assert_succeeds(rootfs_init(&fs, NULL, &e));
    /* Long names, so that the index needs a second level. */
    for (unsigned i = 0; i < 20000; i++) {
        char path[256];
        TEXT_FORMAT(path, "%s/%0200u", i % 100 ? "/many" : "", i);
        AUTO_NODE struct node *node = node_new(i % 50 ? S_IFREG : S_IFDIR);
        assert_succeeds(rootfs_put(&fs, path, node, &e));
    }
    AUTO(built_image_free) struct built_image image = {.disk_size = GIB, .config = json_object()};
    assert_succeeds(image.disk_fd = temporary_file_open(&e));
    assert_succeeds(rootfs_prepare(&fs, NULL, NULL, &e));
    assert_succeeds(ext4_write(&fs, image.disk_fd, GIB, &(struct watcher){0}, &e));
    deliver(*state, &image);
    assert_shell(*state, "ask 'htree /many' | grep -q 'Indirect levels: 1';"
                         "ask 'htree /' | grep -q 'Indirect levels: 0';"
                         "test $(ask 'ls -p /many' | grep -c /0000000000) = 19800");
}

static void links_where_a_sandbox_writes_become_real(void **state)
{
    assert_shell(*state, "mkdir -p root/usr/etc; cd root; ln -s usr/etc etc; ln -s /var/run run;"
                         "echo kept >usr/etc/motd; ln -s ../run/dns usr/etc/resolv.conf; : >proc");
    assert_succeeds(import(*state, "root", 64 * MIB, &e));
    assert_shell(*state, "for d in proc sys dev run tmp etc; do "
                         "ask \"stat /$d\" | grep -q 'Type: directory'; done;"
                         "for f in hostname hosts resolv.conf machine-id; do "
                         "ask \"stat /etc/$f\" | grep -q 'Type: regular'; done;"
                         "ask 'stat /tmp' | grep -q 'Mode:  01777';"
                         "ask 'stat /etc/motd' | grep -q '\"/usr/etc/motd\"'");
}

static void what_does_not_fit_says_so(void **state)
{
    assert_shell(*state, "mkdir big; yes | head -c 17M >big/file; python3 -c \"import tarfile\n"
                         "with tarfile.open('many.tar', 'w', format=tarfile.GNU_FORMAT) as t:\n"
                         "  for i in range(5000): t.addfile(tarfile.TarInfo(str(i)))\"");
    assert_fails_with(import(*state, "big", 16 * MIB, &e), -ENOSPC, "\"/file\": the disk is full");
    assert_fails_with(import(*state, "many.tar", 16 * MIB, &e), -ENOSPC, "no inodes left");
}

static void each_compression_is_read_and_a_cut_one_refused(void **state)
{
    assert_shell(*state, "mkdir root; seq 30000 >root/numbers; tar -C root -cf root.tar .;"
                         "for z in cat gzip bzip2 xz zstd; do $z <root.tar >$z;"
                         "head -c $(($(wc -c <$z) / 2)) $z >$z.cut; done");
    const char *names[] = {"cat", "gzip", "bzip2", "xz", "zstd"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char cut[16];
        TEXT_FORMAT(cut, "%s.cut", names[i]);
        assert_succeeds(import(*state, names[i], 16 * MIB, &e));
        assert_shell(*state, "ask 'cat /numbers' | cmp - root/numbers; rm disk");
        assert_fails_with(import(*state, cut, 16 * MIB, &e), -EBADMSG, "cut short");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(an_empty_disk_is_tiny_and_needs_no_initialising),
        scratch_test(the_smallest_and_an_odd_size_are_sound),
        scratch_test(content_and_holes_survive),
        scratch_test(acls_survive_in_each_spelling),
        scratch_test(a_huge_directory_is_indexed),
        scratch_test(links_where_a_sandbox_writes_become_real),
        scratch_test(what_does_not_fit_says_so),
        scratch_test(each_compression_is_read_and_a_cut_one_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
