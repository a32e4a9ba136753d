cluster_sources = files(
  'nodes.c',
  'placement.c',
)
