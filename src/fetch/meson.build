fetch_sources = files(
  'fetch.c',
  'reference.c',
  'registry.c',
)
fetcher_sources = files('fetcher/main.c')
