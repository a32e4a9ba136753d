"""Scripts for a deletion that ext4 discards piece by piece, for longer than a snapshot takes."""

# Each file is written whole, since files that grow side by side share a snapshot's blocks.
WRITE_MANY = ("mkdir 0; for i in $(seq 20); do head -c 262144 /dev/urandom > 0/$i; done; "
              "for i in $(seq 11); do cp -r 0 $i; done")
DELETE_HALF = "rm */*[02468]"

# 30 MiB are deleted, but a file that is not aligned frees only three of its four blocks.
FREED_AT_LEAST = 20 << 20
