proxy_sources = files(
  'forward.c',
  'forward_relay.c',
  'peer.c',
  'preview.c',
  'preview_connection.c',
  'preview_forward.c',
)
