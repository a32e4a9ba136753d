catalog_sources = files(
  'disk_quota.c',
  'disk_servers.c',
  'disk_storing.c',
  'images.c',
  'intent.c',
  'retention.c',
  'snapshots.c',
  'source.c',
  'working_disk.c',
)
