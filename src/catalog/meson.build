catalog_sources = files(
  'disk_quota.c',
  'disk_servers.c',
  'disk_storing.c',
  'disks.c',
  'images.c',
  'intent_marker.c',
  'retention.c',
  'snapshots.c',
  'source.c',
  'working_disk.c',
)
