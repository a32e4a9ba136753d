proxy_sources = files(
  'forward.c',
  'peer.c',
  'preview.c',
  'preview_connection.c',
  'preview_forward.c',
)
