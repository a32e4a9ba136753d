http_sources = files(
  'connections.c',
  'websocket.c',
)
