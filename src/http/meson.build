http_sources = files(
  'connections.c',
  'head.c',
  'response_reader.c',
  'websocket.c',
)
