http_sources = files(
  'connections.c',
  'drain.c',
  'head.c',
  'path.c',
  'reply.c',
  'request.c',
  'request_body.c',
  'request_memory.c',
  'response_reader.c',
  'server.c',
  'upgrade.c',
  'websocket.c',
)
