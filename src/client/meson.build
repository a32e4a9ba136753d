client_sources = files(
  'client.c',
  'exchange.c',
)
