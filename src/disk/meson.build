disk_sources = files(
  'block_map.c',
  'budget.c',
  'confine.c',
  'disk.c',
  'overlay.c',
  'shared_memory.c',
  'volume.c',
  'volume_snapshot.c',
)

disk_server_sources = files(
  'server/flusher.c',
  'server/fuse_file.c',
  'server/fuse_pool.c',
  'server/main.c',
  'server/page_copier.c',
  'server/retry.c',
)
