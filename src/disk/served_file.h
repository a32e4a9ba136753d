/*
 * served_file.h: the name of the one file in the root directory of a disk server's FUSE mount.
 *
 * The root is not the file itself, because Ubuntu's AppArmor profile lets fusermount3 mount only on
 * directories.
 */
#pragma once

#define SERVED_FILE_NAME "disk"
