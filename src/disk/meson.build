disk_sources = files(
  'block_map.c',
  'confine.c',
  'disk.c',
  'overlay.c',
  'volume.c',
  'volume_snapshot.c',
)

disk_server_sources = files(
  'server/fuse_file.c',
  'server/fuse_pool.c',
  'server/main.c',
  'server/upkeep.c',
)
