cluster_sources = files(
  'census.c',
  'nodes.c',
  'placement.c',
)
